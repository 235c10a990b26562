import torch

from c2r import C2RAdapterModule
from c2r.cli.main import main
from c2r.data.batches import collate
from c2r.data.clips import ClipDataModule
from c2r.media.reader import read_frames
from c2r.media.writer import write_video
from c2r.models.adapters import AdapterWidths
from c2r.models.encoder import EncoderSpec
from c2r.runtime.placement import Placement
from tests import tiny


def test_clips_are_their_own_control_but_for_a_share_that_have_twins(root, tmp_path, refused):
    arguments = tiny.prepare(
        "paired-clips", root / "footage", tmp_path / "paired", f"coarse={tmp_path}", "num_frames=9"
    )
    for video in (root / "footage").glob("*.mp4"):
        write_video(tmp_path / f"{video.stem}.MOV", [255 - frame for frame in read_frames(video)][:-1], 16)
    assert "has 20 frames of [48, 32] but" in refused(*arguments)
    for video in (root / "footage").glob("*.mp4"):
        write_video(tmp_path / f"{video.stem}.MOV", (255 - frame for frame in read_frames(video)), 16)
    assert main(arguments) == 0

    data = ClipDataModule(root / "clips", tiny.SIZE, 5, 80, paired_path=str(tmp_path / "paired"), paired_share=0.25)
    batch = data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)
    paired = batch.is_paired
    assert 10 < paired.sum() < 30 and not next(iter(data.val_dataloader())).is_paired.any()
    encoder = EncoderSpec(str(root / "dino"), [0], 8)
    module = C2RAdapterModule(str(root / "wan"), None, AdapterWidths(8, 8), 16, encoder=encoder)
    module.place(Placement(torch.device("cpu")))
    some = [*paired.nonzero().flatten()[:2].tolist(), *(~paired).nonzero().flatten()[:2].tolist()]
    few = collate([batch[n : n + 1] for n in some])
    coarse = module.condition(few).coarse
    assert torch.equal(coarse[2:], few.video[2:])
    assert (255.0 - coarse[:2] - few.video[:2]).abs().mean() < 5

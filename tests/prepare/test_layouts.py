"""Trees laid out as DL3DV and SEKAI are, with the defects that their users report."""

import csv
from collections import Counter

import av
import numpy as np
import pytest

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.media.reader import read_frames
from c2r.media.writer import write_video
from tests import tiny

SHORT = ["num_frames=5", "captioner=null"]
HASHES = [f"{number:x}" * 64 for number in range(8)]


def numbered(seconds, fps, seed):
    """A pan whose top rows tell the time, by a grey that rises 25 levels a second."""
    video = tiny.panning_video(seed, round(seconds * fps)).copy()
    video[:, :8] = (np.arange(len(video)) * 25 / fps + 10).reshape(-1, 1, 1, 1)
    return video


def write_hevc(path, frames, transfer=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output:
        stream = output.add_stream(
            "libx265", 30, {"x265-params": "log-level=none"}, width=192, height=128
        )  # x265 overruns tinier frames
        stream.codec_context.color_trc = transfer
        for frame in [*(av.VideoFrame.from_ndarray(np.ascontiguousarray(f), "rgb24") for f in frames), None]:
            output.mux(stream.encode(frame))


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    dl3dv = root / "dl3dv"
    write_video(dl3dv / "1K" / HASHES[0] / "video.mp4", tiny.panning_video(0, 60), 60)
    write_video(dl3dv / "2K" / HASHES[1] / HASHES[1] / "video.mp4", tiny.panning_video(1, 30), 30)  # doubled folder
    write_video(dl3dv / "2K" / HASHES[2] / "video.mp4", tiny.panning_video(2, 30, (36, 64)), 30)  # portrait
    write_video(dl3dv / "4K" / HASHES[3] / "video.mp4", tiny.panning_video(3, 4), 30)  # 0.13 s
    write_video(dl3dv / "4K" / HASHES[4] / "video.mp4", tiny.panning_video(4, 30), 30)  # batch "problem"
    write_hevc(dl3dv / "4K" / HASHES[5] / "video.mp4", tiny.panning_video(5, 30), transfer=18)  # a phone's HLG
    write_video(dl3dv / ".cache" / HASHES[6] / "video.mp4", tiny.panning_video(6, 30), 30)
    (dl3dv / "11K" / HASHES[7]).mkdir(parents=True)
    (dl3dv / "11K" / HASHES[7] / "video.mp4").write_bytes((dl3dv / "1K" / HASHES[0] / "video.mp4").read_bytes()[:900])
    rows = [
        f"{name},Without any sensitivity information,{'problem' if name == HASHES[4] else '1K'}," for name in HASHES
    ]
    (dl3dv / "cache").mkdir()
    (dl3dv / "cache/DL3DV-valid.csv").write_text("\n".join(["hash,sensibility label,batch,duration", *rows]))

    sekai = root / "sekai"
    write_hevc(sekai / "clips/A_b-c/A_b-c_0001800_0001830.mp4", tiny.panning_video(10, 30))
    write_video(sekai / "videos/-dash_id.mkv", numbered(9, 60, 11), 60, crf=4)
    write_video(sekai / "videos/Drone.mkv", tiny.panning_video(12, 90), 30)
    tables = {
        "walking-hq": {
            "A_b-c_0001800_0001830.mp4": 'A wet street, "at night".',
            "-dash_id_0000090_0000120.mp4": "A lane. " * 20_000,
            "-dash_id_0000210_0000225.mp4": "A square.",
            "a_B-c_0001800_0001830.mp4": "Gone from YouTube.",
            "notes.txt": "",
        },
        "drone": {"Drone_0000030_0000060.mp4": "Hills.", "Drone_0000300_0000600.mp4": "Past the end."},
    }
    (sekai / "train").mkdir()
    for name, captions in tables.items():
        with (sekai / f"train/sekai-real-{name}.csv").open("w", newline="") as file:
            header = ["videoFile", "cameraFile", "caption", "location", "scene"]
            rows = [[clip, "", caption, "District, City", "outdoor-urban"] for clip, caption in captions.items()]
            csv.writer(file).writerows([header, *rows])
    return root


def test_dl3dv(datasets, tmp_path):
    assert main(tiny.prepare("dl3dv", datasets / "dl3dv", tmp_path / "out", *SHORT)) == 0
    assert Counter(origin["scene"] for origin in tiny.origins(tmp_path / "out")) == dict.fromkeys(
        [*HASHES[:3], HASHES[5]], 3
    )
    reasons = ["scenes that DL3DV marks as problems", "videos that are too short", "unreadable files"]
    assert read_index(tmp_path / "out", "clips")["skipped"] == dict.fromkeys(reasons, 1)


def test_sekai_cuts_long_videos_at_thirty_numbers_a_second_whatever_their_rate(datasets, tmp_path):
    assert main(tiny.prepare("sekai-walking", datasets / "sekai", tmp_path / "out", *SHORT, "crf=4")) == 0
    clips = {
        (o["scene"], o["start"]): s
        for o, s in zip(tiny.origins(tmp_path / "out"), tiny.samples_of(tmp_path / "out")["train"], strict=True)
    }
    starts = [0, 5 / 16, 10 / 16]
    assert set(clips) == {*(("A_b-c", s) for s in starts), *(("-dash_id", 3 + s) for s in starts), ("-dash_id", 7)}
    assert (clips["A_b-c", 0]["txt"], clips["-dash_id", 7]["txt"]) == (b'A wet street, "at night".', b"A square.")
    for start in (3, 7):
        assert (next(read_frames(clips["-dash_id", start]["mp4"]))[:4].mean() - 10) / 25 == pytest.approx(
            start, abs=0.1
        )
    assert read_index(tmp_path / "out", "clips")["skipped"] == {
        "missing videos": 1,
        "rows with no clip name": 1,
        "files that are not used": 2,
    }


def test_the_papers_mix_is_shuffled_and_trains(datasets, trained, tmp_path):
    assert main(tiny.prepare("paper", datasets, tmp_path / "mix", *SHORT)) == 0
    is_dl3dv = [len(origin["scene"]) == 64 for origin in tiny.origins(tmp_path / "mix")]
    assert (sum(is_dl3dv), len(is_dl3dv)) == (12, 22) and np.count_nonzero(np.diff(is_dl3dv)) > 1
    assert main(tiny.command("fit", "adapter", trained, tmp_path, data__path=tmp_path / "mix")) == 0
    assert (tmp_path / "export/weights.safetensors").is_file()


def test_a_cap_is_shared_among_the_sources_and_a_set_can_be_left_out(datasets, tmp_path):
    assert main(tiny.prepare("paper", datasets, tmp_path / "out", *SHORT, "max_samples=6", "sets.dl3dv=null")) == 0
    assert Counter(origin["scene"] for origin in tiny.origins(tmp_path / "out")).keys() == {
        "A_b-c",
        "-dash_id",
        "Drone",
    }
    assert len(tiny.origins(tmp_path / "out")) == 6


def test_the_wrong_download_is_named(datasets, tmp_path, refused):
    (tmp_path / "frames/1K" / HASHES[0] / "images_8").mkdir(parents=True)
    assert "DL3DV-ALL-video" in refused(*tiny.prepare("dl3dv", tmp_path / "frames", tmp_path / "out"))
    assert "sekai-real-drone.csv" in refused(*tiny.prepare("sekai-drone", datasets / "dl3dv", tmp_path / "out"))
    assert "none of the videos" in refused(*tiny.prepare("sekai-drone", datasets / "sekai/train", tmp_path / "out"))

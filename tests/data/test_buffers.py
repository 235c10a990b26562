"""A worker writes again only in memory that nothing else still reads."""

import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

from c2r.data.clips import ClipDataModule
from c2r.data.samples import pack_clip
from c2r.data.transfer.buffers import MAX_BUFFERS, BufferPool
from tests import tiny


def test_a_buffer_comes_back_when_its_last_view_is_gone():
    pool = BufferPool()
    own = pool.empty((1, 4)).fill_(7)
    assert pool.empty((1, 4)).data_ptr() != own.data_ptr()
    pool.buffers.pop(0)
    corner = pickle.loads(ForkingPickler.dumps(pool.lend([own])))[0, :2]
    del own
    assert len(pool.buffers) == 1 and not pool.buffers[0].is_free and corner.tolist() == [7, 7]
    del corner
    assert pool.empty((1, 4)).tolist() == [[7] * 4] and len(pool.buffers) == 1


@pytest.mark.parametrize("batch_size", [1, 2])
def test_clips_that_are_kept_are_not_written_over(tmp_path, batch_size):
    samples = [pack_clip(tiny.panning_video(n, 2), 16, "", 16) for n in range(6 * MAX_BUFFERS + 1)]
    shards = tiny.write_shards(
        tmp_path / "clips", {"test": samples}, kind="clips", fps=16, num_frames=2, size=tiny.SIZE
    )

    def every_other(num_workers):
        loader = ClipDataModule(shards, tiny.SIZE, 2, batch_size, num_workers).test_dataloader()
        return [batch.yuv[:, -1] if number % 2 else batch.yuv[:, -1].clone() for number, batch in enumerate(loader)]

    assert torch.equal(torch.cat(every_other(1)), torch.cat(every_other(0)))

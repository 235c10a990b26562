import shutil
import sys

import pytest
import torch
from diffusers import WanTransformer3DModel
from safetensors.torch import load_file, save_file

from c2r.errors import UserError
from c2r.priors.base import open_prior
from c2r.priors.sampling import Sampling
from c2r.runtime.placement import Placement
from tests import processes, tiny

CPU = torch.device("cpu")
LOAD_ONE_SHARD = """
import sys, torch, torch.distributed.fsdp
from pathlib import Path
from torch.testing._internal.distributed.fake_pg import FakeStore
from c2r.runtime.placement import Placement
from c2r.priors.base import open_prior

def kilobytes(field):
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0])

torch.distributed.init_process_group("fake", store=FakeStore(), rank=6, world_size=7)
placement = Placement(torch.device("cpu"), torch.bfloat16, torch.distributed.init_device_mesh("cpu", (7,)))
open_prior(sys.argv[1]).load(placement, 16, [1])  # the small expert, so that all imports are done
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
expert = open_prior(sys.argv[1]).load(placement, 16, [0]).experts[0]
print(1024 * (kilobytes("VmHWM") - before))
torch.save(expert.blocks[-1].attn1.to_q.weight.to_local().data, sys.argv[2])
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_expert_has_the_weights_types_and_tables_that_diffusers_gives_it(root, tmp_path, dtype):
    wan = shutil.copytree(root / "wan", tmp_path / "wan", ignore=shutil.ignore_patterns("transformer_2"))
    WanTransformer3DModel.from_pretrained(root / "wan/transformer_2").save_pretrained(
        wan / "transformer_2", max_shard_size="100KB"
    )
    assert len(list((wan / "transformer_2").glob("*.safetensors"))) > 2
    stock = WanTransformer3DModel.from_pretrained(wan / "transformer_2", dtype=dtype)
    ours = tiny.load_prior(wan, dtype).experts[1]
    tensors = [dict(model.named_parameters()) | dict(model.named_buffers()) for model in (ours, stock)]
    torch.testing.assert_close(*tensors, rtol=0, atol=0)
    assert {p.dtype for p in ours.blocks[0].parameters()} == {dtype, torch.float32}


def test_a_missing_weight_is_named(root, tmp_path):
    path = shutil.copytree(root / "wan", tmp_path / "wan") / "transformer/diffusion_pytorch_model.safetensors"
    save_file({k: v.clone() for k, v in load_file(path).items() if k != "blocks.1.attn2.to_k.bias"}, path)
    with pytest.raises(UserError, match=r"lacks blocks\.1\.attn2\.to_k\.bias"):
        tiny.load_prior(tmp_path / "wan")


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of peak memory")
def test_a_rank_never_holds_a_whole_expert_even_while_loading(root, tmp_path):
    wan = shutil.copytree(root / "wan", tmp_path / "wan")
    larger = {"num_attention_heads": 32, "ffn_dim": 2048, "num_layers": 20}
    expert = WanTransformer3DModel.from_config(open_prior(str(wan)).config("transformer") | larger).bfloat16()
    expert.save_pretrained(wan / "transformer")
    status, output = processes.finish(processes.start("-c", LOAD_ONE_SHARD, wan, tmp_path / "shard.pt"))
    assert status == 0, output
    assert int(output.split()[-1]) < 0.5 * sum(p.nbytes for p in expert.parameters())
    assert torch.equal(torch.load(tmp_path / "shard.pt"), expert.blocks[-1].attn1.to_q.weight.chunk(7)[6])


def test_an_offloaded_text_encoder_gives_the_same_embeddings(root):
    offloaded = open_prior(str(root / "wan")).load(Placement(CPU, offload_text_encoder=True), tiny.TEXT_LENGTH)
    assert torch.equal(offloaded.encode_text(["a red room"]), tiny.load_prior(root / "wan").encode_text(["a red room"]))


def test_sampling_follows_its_own_shift_and_then_the_priors_again(root):
    prior, sigmas = tiny.load_prior(root / "wan"), []
    for shift in (12.0, None):
        prior.sample(prior.encode_text(["a"]), tiny.SIZE, 1, Sampling(2, 1.0, shift=shift), torch.Generator())
        sigmas.append(prior.pipeline.scheduler.sigmas[1].item())
    assert sigmas == pytest.approx([12 / 13, 3 / 4], abs=1e-3)  # s u / (1 + (s − 1) u), at u = 1/2

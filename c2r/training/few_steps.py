"""Train adapters for a prior that has LoRAs, such as those that distil it to a few steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from c2r.errors import UserError
from c2r.priors.base import PriorSource
from c2r.priors.sampling import Lora, Sampling
from c2r.runtime.integrity import checksums

NO_FSDP = (
    "LoRAs cannot be added to a prior that FSDP has sharded; stack configs/cluster/ddp.yaml instead and, to halve "
    "the memory, train one `model.expert` at a time."
)


def few_step_setup(
    source: PriorSource, sampling: Sampling, loras: Sequence[Lora], distilled: bool
) -> tuple[Sampling, list[Lora]]:
    """Return the sampling and the LoRAs to train with. A prior that has few steps already is not distilled again."""
    if distilled and sampling.sigmas is None:
        try:
            few_steps, published = source.distilled()
        except UserError as error:
            fix = "unset `model.distilled`, and give your own as `model.loras` and `model.sampling.sigmas`"
            raise UserError(f"c2r knows no few-step LoRAs for {source.name}; {fix}.") from error
        return replace(few_steps, size=sampling.size), [*published, *loras]
    if (sigmas := sampling.sigmas) is not None:
        is_falling = sigmas[:1] == [1] and sigmas == sorted(set(sigmas), reverse=True) and sigmas[-1] > 0
        if not is_falling or len(sigmas) != sampling.num_inference_steps:
            raise UserError(
                f"`model.sampling.sigmas` is {sigmas}; give a level for each of `num_inference_steps` "
                f"({sampling.num_inference_steps}), falling from 1 and above 0."
            )
    return sampling, list(loras)


def few_step_identity(sampling: Sampling, loras: Sequence[Lora]) -> dict[str, Any]:
    """Identify the LoRAs by their content, and the noise levels, since both decide what the adapters learn."""
    contents = checksums([lora.file() for lora in loras])
    return {
        "loras": [[crc32, lora.scale, lora.expert] for crc32, lora in zip(contents, loras, strict=True)],
        "levels": sampling.sigmas and [sampling.sigmas, sampling.shift],
    }

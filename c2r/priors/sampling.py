"""What users choose about a prior: how it samples, and which LoRAs are added to it."""

import math
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from c2r.errors import UserError
from c2r.runtime.hub import announce_download
from c2r.runtime.pretrained import loading

EXPERT_NAMES = ("high_noise", "low_noise")


@dataclass
class Sampling:
    """How to sample, unless a call says otherwise.

    Args:
        num_inference_steps: Denoising steps.
        guidance_scale: Classifier-free guidance on the prompt; 1 turns it off and halves the work.
        negative_prompt: What guidance steers away from.
        guidance_scale_2: The low-noise expert's guidance, if it differs.
        shift: The shift of the noise levels. By default, the one that the prior's scheduler was saved with.
        size: Generated videos have about as many pixels as this width and height. By default, as in training.
        apg_momentum: If set, guidance is adaptive projected guidance with this momentum, as the predecessor's is.
        max_overlap_noise: The frames that a window shares with the last are never noised past this level. Below 1, the
            first steps see them, and so keep what the prompt left open, such as a colour.
        sigmas: For a distilled prior, the noise levels at which its Euler steps start, before the shift. By default,
            the prior's own scheduler chooses the levels and takes the steps.
        renoise: With `sigmas`, each step goes to the clean estimate and adds fresh noise, as DMD's students expect.
    """

    num_inference_steps: int = 50
    guidance_scale: float = 5.0
    negative_prompt: str = ""
    guidance_scale_2: float | None = None
    shift: float | None = None
    size: tuple[int, int] | None = None
    apg_momentum: float | None = None
    max_overlap_noise: float = 1.0
    sigmas: list[float] | None = None
    renoise: bool = False


@dataclass(frozen=True)
class Lora:
    """One LoRA.

    Args:
        source: A .safetensors file, or one on the hub as `owner/repository/path`.
        scale: Its strength.
        expert: `high_noise` or `low_noise`. By default it applies to all.
    """

    source: str | Path
    scale: float = 1.0
    expert: str | None = None

    def experts(self, count: int) -> list[int]:
        """Say which of so many experts it applies to."""
        if self.expert is None:
            return list(range(count))
        if count < len(EXPERT_NAMES) or self.expert not in EXPERT_NAMES:
            raise UserError(f"{self.source} is for a {self.expert} expert, which this model lacks; name no expert.")
        return [EXPERT_NAMES.index(self.expert)]

    def file(self) -> Path:
        """Find it, or download it."""
        path = Path(self.source)
        if path.suffix != ".safetensors" or not math.isfinite(self.scale):
            raise UserError(f"{path} at strength {self.scale} is no LoRA; give a .safetensors file and a number.")
        if path.is_file():
            return path
        if len(path.parts) < 3 or Path(path.parts[0]).exists():
            raise UserError(f"{path} does not exist; give a LoRA's file, or owner/repository/file on the hub.")
        with loading(repository := "/".join(path.parts[:2])):
            announce_download(repository, [name := "/".join(path.parts[2:])])
            return Path(hf_hub_download(repository, name))

"""Say in words what the demo's scores show. Every judgement follows from them."""

from dataclasses import dataclass
from typing import Any

from c2r.mini.world.appearance import WORDINGS

ROWS = {
    "generated": ("Generated", "the model's video, from the true coarse video and the prompt"),
    "coarse_input": ("Input", "that coarse video, unchanged"),
    "blur": ("Blurred input", "the same, blurred and with some colour taken out; it learns nothing"),
    "wrong_control": ("Wrong control", "generated from another scene's coarse video"),
    "wrong_prompt": ("Wrong prompt", "generated with a prompt that describes something else"),
    "prior_only": ("No control", "the video model alone, given only the prompt"),
}
"""The title and the meaning of each video that is scored."""

CLEAR_LEAD_DB = 3.0
"""A PSNR gain that counts as clear: it halves the squared error."""
MIN_PROMPT_ACCURACY, MIN_IOU, MIN_SHADOW_DEPTH, MIN_FRAMES_IN_ONE_COLOUR = 0.9, 0.75, 0.25, 0.95
MAX_KEYFRAME_JUMP = 1.25


@dataclass(frozen=True)
class Finding:
    """A claim, and whether the scores support it."""

    holds: bool
    if_so: str
    if_not: str
    evidence: str

    @property
    def headline(self) -> str:
        return self.if_so if self.holds else self.if_not


def findings(metrics: dict[str, Any]) -> list[Finding]:
    """Judge the content of `metrics.json`."""
    model, blur = metrics["generated"], metrics["blur"]
    layout, prompt = (model["psnr"] - metrics[row]["psnr"] for row in ("wrong_control", "wrong_prompt"))
    found = [
        Finding(
            layout >= CLEAR_LEAD_DB,
            "The coarse video decides the layout.",
            "The model barely follows the coarse video.",
            f"The right one scores {layout:+.1f} dB against another scene's.",
        ),
        Finding(
            prompt >= CLEAR_LEAD_DB,
            "The prompt decides the appearance.",
            "The prompt changes little.",
            f"The right one scores {prompt:+.1f} dB against a wrong one.",
        ),
        _against_blur(model, blur),
    ]
    return found + _world_findings(metrics) + _still_findings(metrics) if "iou" in model else found


def _against_blur(model: dict[str, float], blur: dict[str, float]) -> Finding:
    wins = {"PSNR": model["psnr"] > blur["psnr"], "LPIPS": model["lpips"] < blur["lpips"]}
    won = [measure for measure, has_won in wins.items() if has_won]
    return Finding(
        len(won) == len(wins),
        "The model beats a blur that learns nothing.",
        f"The model beats a blur only in {won[0]}." if won else "The model does not beat a blur that learns nothing.",
        f"PSNR is {model['psnr']:.1f} dB against the blur's {blur['psnr']:.1f}, and LPIPS {model['lpips']:.3f} "
        f"against {blur['lpips']:.3f}.",
    )


def _shares(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} in {scores[name]:.0%}" for name in WORDINGS)


def _world_findings(metrics: dict[str, Any]) -> list[Finding]:
    model, unseen, seeds = metrics["generated"], metrics["unseen_combinations"]["generated"], metrics["no_colour"]
    least_unseen, shadows = min(unseen[name] for name in WORDINGS), model.get("shadow_depth", 0)
    return [
        Finding(
            min(least_unseen, *(model[name] for name in WORDINGS)) >= MIN_PROMPT_ACCURACY,
            "Each part of the prompt is obeyed.",
            "Parts of the prompt are sometimes missed.",
            f"It is right about {_shares(model)} of the clips; for combinations that it never trained on, in at least "
            f"{least_unseen:.0%}.",
        ),
        Finding(
            model["iou"] >= MIN_IOU,
            "The shapes keep their outlines.",
            "The shapes lose their outlines.",
            f"They overlap the true ones by an IoU of {model['iou']:.2f}, and their edges are "
            f"{model['edge_sharpness']:.0%} as steep.",
        ),
        Finding(
            shadows >= MIN_SHADOW_DEPTH,
            "It adds shadows that the blockout lacks.",
            "Shadows are faint or missing.",
            f"They are {shadows:.0%} as dark as the true ones.",
        ),
        Finding(
            seeds["distinct_colours"] >= 2 and seeds["frames_in_one_colour"] >= MIN_FRAMES_IN_ONE_COLOUR,
            "Left to the seed, a colour is chosen and kept.",
            "Left to the seed, the colour is always the same or does not last.",
            f"{seeds['num_seeds']} seeds give {seeds['distinct_colours']:.1f} colours, and "
            f"{seeds['frames_in_one_colour']:.0%} of a {seeds['seconds']:.0f}-second video's frames have its main one.",
        ),
    ]


def _still_findings(metrics: dict[str, Any]) -> list[Finding]:
    references, keyframes = metrics["references"], [metrics["keyframes"][place] for place in ("start", "middle", "end")]
    first, last = references["first_window"], references["last_window"]
    least_around = min(scores[name] for scores in keyframes for name in WORDINGS)
    jump = max(scores["jump"] for scores in keyframes)
    return [
        Finding(
            min(scores[name] for scores in (first, last) for name in WORDINGS) >= MIN_PROMPT_ACCURACY,
            "A reference decides the look.",
            "A reference is sometimes missed.",
            f"It gives the {_shares(first)} of the clips, and in window {references['num_windows']} the "
            f"{_shares(last)}. The shapes keep an IoU of {first['iou']:.2f}.",
        ),
        Finding(
            least_around >= MIN_PROMPT_ACCURACY and jump <= MAX_KEYFRAME_JUMP,
            "The video passes smoothly through a keyframe.",
            "A keyframe stands out from the frames around it.",
            f"Those take each part of its look in at least {least_around:.0%} of the clips, and the picture changes "
            f"up to {jump:.2f} times as much there as elsewhere.",
        ),
    ]

"""Table 1 as the paper reports it: 1,000 real videos, the coarse geometry look, 256×256."""

from typing import Any

TABLE_1 = {
    (0.0, False): (2.2028, 4.1565, 2.2685, 0.7195),
    (0.0, True): (2.1793, 3.9131, 1.8678, 0.7271),
    (0.5, True): (0.9314, 1.7901, 0.8819, 0.8345),
    (1.0, False): (0.7965, 1.6825, 0.9066, 0.8327),
    (1.0, True): (0.9023, 1.7108, 0.8695, 0.8354),
    (2.0, True): (0.8649, 1.6294, 0.8429, 0.8376),
}
"""Perceptual flicker, smoothed flicker, motion error and boundary Dice, by homography strength and use of LPIPS."""
CHOSEN = (2.0, True)  # the recipe that the paper adopts


def row_of(recipe: dict[str, Any] | None) -> tuple[float, bool] | None:
    """Find the row of Table 1, if any, whose recipe a bridge was trained by."""
    if not recipe or recipe["consistency"]:
        return None
    row = (recipe["homography"], recipe["lpips"] > 0)
    return row if row in TABLE_1 else None

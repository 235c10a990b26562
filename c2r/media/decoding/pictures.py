"""What every decoder reports of a picture, and the forms in which it can return one."""

from fractions import Fraction
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from c2r.media.frames import Size

type Pixels = NDArray[Any]
type Form = int | Literal["values"]
"""8 or 16 for displayed RGB of that bit depth. Or "values": float32 RGB or RGBA as stored, integers as 0 to 1."""


class PictureFormat(NamedTuple):
    """A picture's shape, upright, and its precision."""

    size: Size
    """As it is displayed."""
    stored_size: Size
    """Before the pixel aspect is applied."""
    pixel_aspect: Fraction = Fraction(1)
    bit_depth: int = 8
    """8, or 16 for anything deeper."""

    @classmethod
    def of(cls, stored_size: Size, pixel_aspect: float | Fraction, bit_depth: int) -> "PictureFormat":
        """Stretch the width by the pixel aspect, which a header may have rounded."""
        aspect = Fraction(pixel_aspect).limit_denominator(1000 if isinstance(pixel_aspect, Fraction) else 100)
        return cls((max(1, round(stored_size[0] * aspect)), stored_size[1]), stored_size, aspect, bit_depth)

    def transposed(self) -> "PictureFormat":
        """Swap width and height."""
        return PictureFormat(self.size[::-1], self.stored_size[::-1], 1 / self.pixel_aspect, self.bit_depth)

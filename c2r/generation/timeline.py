"""Which frames a job generates and which it delivers, and at what rate."""

import math
import re
from bisect import bisect_left, bisect_right
from fractions import Fraction

from c2r.errors import UserError
from c2r.generation.options import GenerationOptions
from c2r.media.video import OpenVideo


def parse_frames(text: str) -> tuple[int, int]:
    """Parse a range such as `1020-1035`, or one frame's number."""
    if not (match := re.fullmatch(r"\s*(\d{1,18})\s*(?:(?:[-–—:]|\.\.)\s*(\d{1,18})\s*)?", text)):
        raise UserError(f"'{text}' is not a range of frames; write it as 1020-1035.")
    return int(match[1]), int(match[2] or match[1])


class Timeline:
    """The whole input at the output's rate. A *place* on it counts output frames from 0.

    Args:
        video: The input.
        take: The take that the generated frames go into. It decides the rate.
        options: Those of the job.
        model_fps: The rate, unless the options ask for the input's.
    """

    def __init__(self, video: OpenVideo, take: OpenVideo | None, options: GenerationOptions, model_fps: float) -> None:
        info = self._info = video.info
        self.rate: float | Fraction
        if take:
            self.is_resampled = take.info.count != info.count
            self.rate = info.fps if take.is_rate_assumed and not self.is_resampled else take.info.fps
        else:
            self.is_resampled = not (options.every_frame or options.match_input)
            self.rate = model_fps if self.is_resampled else info.fps
        self.count = info.num_frames(self.rate) if self.is_resampled else info.count
        if take and take.info.count != self.count:
            raise UserError(
                f"{take} has {take.info.count} frames ({float(take.info.duration):.2f} s) but {video} has "
                f"{info.count} ({float(info.duration):.2f} s); give a take of the whole input."
            )
        self._per_input_frame = Fraction(self.rate) / info.fps if self.is_resampled else Fraction(1)
        self.input_frames = _chosen_frames(video, options.frames)
        """Those that are asked for, counted from 0."""
        first = min(self.count - 1, math.floor(self.input_frames.start * self._per_input_frame))
        self.generated = range(first, min(self.count, math.ceil(self.input_frames.stop * self._per_input_frame)))
        self.delivered = range(self.count) if take else self.generated

    def place_of(self, index: int) -> int:
        """Return the place nearest to one of the input's frames. Its last frame has the last place."""
        last = self.count - 1
        return last if index == self._info.count - 1 else min(last, round(index * self._per_input_frame))

    def with_context(self, before: int, after: int) -> range:
        """Widen the generated places by up to so many of the take's frames on each side."""
        start, stop = self.generated.start - before, self.generated.stop + after
        return range(max(self.delivered.start, start), min(self.delivered.stop, stop))


def _chosen_frames(video: OpenVideo, frames: tuple[int, int] | None) -> range:
    numbers = video.numbers
    if frames is None:
        return range(len(numbers))
    chosen = range(bisect_left(numbers, frames[0]), bisect_right(numbers, frames[1]))
    if not chosen or frames[0] < numbers[0] or frames[1] > numbers[-1]:
        raise UserError(f"{video} has no frames {frames[0]}-{frames[1]}; choose from {numbers[0]}-{numbers[-1]}.")
    return chosen

"""A coarse video and its mask, checked and brought to one rate."""

from collections.abc import Iterator
from fractions import Fraction

import cv2
import numpy as np

from c2r.errors import UserError
from c2r.generation.options import GenerationOptions
from c2r.media.frames import Frame, Size
from c2r.media.video import OpenVideo, VideoSource

MAX_SECONDS, MAX_ASPECT = 2 * 3600, 16


class CoarseInput:
    """Opening it is quick, and finds every fault that can be found without decoding."""

    def __init__(self, video: VideoSource, options: GenerationOptions, model_fps: float) -> None:
        self.video = OpenVideo(video, options.fps or model_fps, MAX_SECONDS)
        width, height = self.video.info.size
        if max(width, height) > MAX_ASPECT * min(width, height):
            raise UserError(f"{self.video} is {width}×{height}; crop it to {MAX_ASPECT}:1 or squarer.")
        self.resampled_to = None if options.every_frame else model_fps
        self.rate: float | Fraction = self.resampled_to or self.video.info.fps
        self.num_frames = self.video.info.num_frames(self.rate)
        self.mask = None if options.mask is None else OpenVideo(options.mask, self.video.info.fps, MAX_SECONDS)
        self.paths = self.video.paths + (self.mask.paths if self.mask else ())
        if self.mask and self.mask.info.count > 1 and self.mask.info.num_frames(self.rate) != self.num_frames:
            mask, own = self.mask.info, self.video.info
            raise UserError(
                f"The mask {self.mask} has {mask.count} frames ({float(mask.duration):.2f} s) but {self.video} has "
                f"{own.count} ({float(own.duration):.2f} s); give a mask as long, or one image."
            )

    def frames(self, size: Size) -> Iterator[Frame]:
        """Yield the frames at this size. If there is a mask, it is their fourth channel."""
        frames = self.video.frames(self.resampled_to, size)
        if self.mask is None:
            yield from frames
            return
        own_rate = self.resampled_to is None and self.mask.info.count == self.num_frames
        masks, mask = self.mask.frames(None if own_rate else self.rate, size, is_mask=True), None
        for frame in frames:
            mask = next(masks, mask)
            assert mask is not None
            yield np.dstack([frame, cv2.cvtColor(mask, cv2.COLOR_RGB2GRAY)])

"""Tell shot cuts, black frames and frozen pictures from thumbnails."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from c2r.media.frames import Frame, displace, resize
from c2r.media.planes import Planes

THUMBNAIL = (96, 54)
SURE_CUT, POSSIBLE_CUT, JUMP = 0.45, 0.15, 2.5
"""A score above the first is a cut. One above the second is if it is also `JUMP` times any of the last few."""
BLACK_LEVEL, BLACK_SHARE = 24, 0.1
"""A frame is black if no part of its thumbnail is brighter; a clip, if this share of its frames are."""
FROZEN_LEVEL, FROZEN_SHARE = 2, 0.5
"""A picture stands still while no part of its thumbnail changes by more; a clip is frozen if that lasts this share."""


def thumbnail(frame: Frame | Planes) -> Frame:
    """Shrink a frame to what the other functions read."""
    return frame.rgb(THUMBNAIL) if isinstance(frame, Planes) else resize(frame, THUMBNAIL)


def cut_score(before: Frame, after: Frame) -> float:
    """Measure the change that neither motion nor exposure explains, as a share of the pictures' contrast."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (after, before)]
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    flow = finder.calc(greys[0], greys[1], None)  # type: ignore[call-overload]
    moved = displace(before, flow)
    first, second = (np.subtract(frame, cv2.mean(frame)[:3], dtype=np.float32) for frame in (moved, after))
    return float(np.abs(first - second).mean() / (np.abs(first).mean() + np.abs(second).mean() + 8))


class CutDetector:
    """Finds hard cuts, flashes and very fast pans, but no slow dissolves, in one video's thumbnails."""

    def __init__(self) -> None:
        self.last: Frame | None = None
        self.scores: deque[float] = deque(maxlen=4)

    def starts_shot(self, frame: Frame) -> bool:
        """Tell whether a cut comes just before this thumbnail."""
        before, self.last = self.last, frame
        if before is None:
            return False
        score = cut_score(before, frame)
        is_cut = score > min(SURE_CUT, max(POSSIBLE_CUT, JUMP * max(self.scores, default=1)))
        if not is_cut:
            self.scores.append(score)
        return is_cut


def is_black(thumbnails: Sequence[Frame]) -> bool:
    """Tell whether too many frames show nothing."""
    return sum(int(frame.max()) <= BLACK_LEVEL for frame in thumbnails) >= BLACK_SHARE * len(thumbnails)


def is_frozen(thumbnails: Sequence[Frame]) -> bool:
    """Tell whether one picture is held for too long."""
    since = 0
    for number, frame in enumerate(thumbnails):
        if cv2.norm(frame, thumbnails[since], cv2.NORM_INF) > FROZEN_LEVEL:
            since = number
        elif number > since and number - since >= FROZEN_SHARE * len(thumbnails):
            return True
    return False

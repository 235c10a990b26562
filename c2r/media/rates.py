"""Exact frame rates, and SMPTE timecodes."""

import re
from fractions import Fraction

from c2r.errors import UserError

MIN_RATE, MAX_RATE = Fraction(1, 100), 1000
_NTSC_RATES = tuple(Fraction(1000 * whole, 1001) for whole in (15, 24, 30, 48, 60, 120))
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")


def parse_rate(rate: str | float | Fraction) -> Fraction:
    """Read a rate such as 24, `24000/1001` or 23.976. A decimal that rounds an NTSC rate means that rate."""
    text = str(rate).strip()
    try:
        exact = Fraction(text) if "/" in text else exact_rate(float(text.replace(",", ".")))
    except (ValueError, ZeroDivisionError, OverflowError):
        exact = Fraction(0)
    if not MIN_RATE <= exact <= MAX_RATE:
        raise UserError(
            f"The frame rate is {text:.40}; give {MIN_RATE:g} to {MAX_RATE}, as in 24, 23.976 or 24000/1001."
        )
    return exact_rate(exact)


def exact_rate(rate: float | Fraction) -> Fraction:
    """Return the fraction that a rate stands for, in terms small enough for a container's time base."""
    if isinstance(rate, Fraction):
        return rate.limit_denominator(10_000)
    return next((ntsc for ntsc in _NTSC_RATES if abs(ntsc - rate) < 0.005), Fraction(rate).limit_denominator(1001))


def format_rate(rate: float | Fraction) -> str:
    """Write a rate as editors do: 24, 23.976, 29.97."""
    return f"{round(float(rate), 3):g}"


def split_timecode(timecode: str) -> tuple[int, int, int, int, bool] | None:
    """Return the hours, minutes, seconds and frames of `01:00:00:00`, and whether it drops frames (`01:00:00;00`)."""
    if not (match := _TIMECODE.fullmatch(timecode)):
        return None
    return int(match[1]), int(match[2]), int(match[3]), int(match[5]), match[4] != ":"


def join_timecode(hours: int, minutes: int, seconds: int, frames: int, drops_frames: bool = False) -> str:
    """Undo `split_timecode`."""
    return f"{hours:02d}:{minutes:02d}:{seconds:02d}{';' if drops_frames else ':'}{frames:02d}"


def timecode_after(timecode: str, num_frames: int, rate: Fraction) -> str | None:
    """Advance a timecode. Drop-frame counting skips the first labels of each minute but every tenth."""
    if not (parts := split_timecode(timecode)):
        return None
    (hours, minutes, seconds, frames, drops_frames), nominal = parts, max(1, round(rate))
    num_dropped = nominal // 15 if drops_frames and nominal % 30 == 0 else 0
    per_minute = 60 * nominal - num_dropped
    minutes += 60 * hours
    index = (60 * minutes + seconds) * nominal + frames - num_dropped * (minutes - minutes // 10) + num_frames
    tens, rest = divmod(index, 10 * per_minute + num_dropped)
    label = index + num_dropped * (9 * tens + max(0, rest - num_dropped) // per_minute)
    seconds, frames = divmod(label, nominal)
    return join_timecode(seconds // 3600 % 24, seconds // 60 % 60, seconds % 60, frames, num_dropped > 0)

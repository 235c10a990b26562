"""Types of command-line arguments."""

from argparse import ArgumentTypeError


def positive(text: str) -> int:
    """Read a count."""
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a count; give 1 or more")
    return int(text)

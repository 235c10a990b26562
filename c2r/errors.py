"""The error that a user can put right."""

from collections.abc import Iterator


class UserError(Exception):
    """Bad input. The message is one line that names the file or setting, and the fix."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, then the one it was raised from or during, and so on."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def one_line(error: object, limit: int = 400) -> str:
    """Fold a library's message, which may run to paragraphs, into one line."""
    text = " ".join(str(error).split())
    return text if len(text) <= limit else text[:limit] + "…"

"""The error that a user can put right."""


class UserError(Exception):
    """Bad input. The message is one line that names the file or setting, and the fix."""


def one_line(error: object, limit: int = 400) -> str:
    """Fold a library's message, which may run to paragraphs, into one line."""
    text = " ".join(str(error).split())
    return text if len(text) <= limit else text[:limit] + "…"

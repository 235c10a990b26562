"""The error that a user can put right."""

import re
from collections.abc import Iterator

# Over HTTP a user name alone may be a token. Elsewhere it may be a container, and a password may hold a slash.
_USERINFO = re.compile(r"(https?:/+)[^\s/]+@|(://)[^\s/:]*:(?!\d+/)\S*@", re.IGNORECASE)
_QUERY = re.compile(r"""(\w:/[^\s?"]*\?)[^\s"']*[^\s"'.,;)]""")


def hide_secrets(text: str) -> str:
    """Mask the password or token, and the query string, of each URL in a text."""
    return _QUERY.sub(r"\1***", _USERINFO.sub(r"\1\2***@", text))


class UserError(Exception):
    """Bad input. The message is one line that names the file or setting, and the fix."""

    def __init__(self, message: object) -> None:
        super().__init__(hide_secrets(str(message)))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error, then the one it was raised from or during, and so on."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def one_line(error: object, limit: int = 400) -> str:
    """Fold a library's message, which may run to paragraphs, into one line."""
    text = " ".join(hide_secrets(str(error)).split())
    return text if len(text) <= limit else text[:limit] + "…"


def faulty_setting(error: Exception) -> str:
    """Name the setting and its fault. jsonargparse buries both in a page about every type that it tried."""
    keys = []
    for line in str(error).splitlines():
        keys += re.findall(r'Parser key "(.*?)":', line)
        cause = re.sub(r"""Parser key ".*?":|Problem with given class_path '.*?':|^\s*- """, "", line).strip()
        if unknown := re.search(r"arguments: --([^=\s]+)|[Oo]ption '(.*?)'", cause):
            name = ".".join([*keys, unknown[1] or unknown[2]]).replace("init_args.", "")
            return f"there is no setting `{name}`; check its spelling, and that the config is for this command."
        if cause and not cause.startswith(("Does not validate", "Subtypes:", "Errors:", "Expected a path but")):
            cause = re.sub(r"<class '(.*?)'>|typing.Literal", lambda kind: kind[1] or "choice from ", cause)
            return one_line(f"`{'.'.join(keys)}` does not fit: {cause}" if keys else cause)
    return one_line(error)

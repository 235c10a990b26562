"""The error that a user can put right."""


class UserError(Exception):
    """Bad input. The message is one line that names the file or setting, and the fix."""

"""The one error that users can fix."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value, and the cause."""

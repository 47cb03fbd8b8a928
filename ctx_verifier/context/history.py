"""What earlier frames say of each box."""


class History:
    """The recent boxes of one camera."""

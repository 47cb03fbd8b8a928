"""The reasons that a user is given for a pruned box."""

IGNORED = "in an ignore region"
LOW_SCORE = "low score"
DUPLICATE = "duplicate"
ODD_SHAPE = "implausible shape"
ODD_SIZE = "implausible size for its position"
ODD_PLACE = "implausible place in the image"
OVERLAPS = "overlaps a stronger box"
OTHER_CLASS = "overlaps a box of another class"
MISFIT = "does not fit the other boxes"
UNSEEN = "not seen before"
UNSTEADY = "unsteady in earlier frames"
LIKE_MARKED = "resembles a marked ghost"
UNLIKE = "does not look like {a_class}"


def for_class(reason: str, name: str) -> str:
    """A reason as it is given for a box of some class."""
    noun = name.strip().lower()
    return reason.format(a_class=f"{'an' if noun.startswith(tuple('aeiou')) else 'a'} {noun}")

"""How the default method's features are named, ablated and explained."""

from typing import NamedTuple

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


class Feature(NamedTuple):
    """One column of evidence: its name, its kind, and the reason to give when it condemns a box."""

    name: str
    kind: str
    reason: str

"""The options of the two published methods."""

from __future__ import annotations

from dataclasses import dataclass

from ctx_verifier.context.relations import AXES
from ctx_verifier.errors import InputError


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(str, choices))}, not {value!r}")


def _check_range(name: str, value: object, low: float, high: float, *kinds: type) -> None:
    if type(value) not in kinds or not (isinstance(value, int | float) and low <= value <= high):
        number = "a number" if float in kinds else "a whole number"
        raise InputError(f"{name} is {number} from {low} to {high}, not {value!r}")


@dataclass(frozen=True)
class CautiousSettings:
    """Oramas et al. The defaults are the paper's best on KITTI.

    relations: RF1 (offset and pose), RF2 (offset, scale and aspect ratio) or RF3 (offset).
    homophily: one density for each `class`, or for each `relation`ship that X-means finds.
    neighbourhood: `global`, or `near` for boxes within the median distance of the training pairs.
    inference: `cautious` (Eq. 4) or `aggressive` (Eq. 1).
    scores: `combined` with the local score (section 4), or `relational` only (Table 1).
    max_pairs: how many training pairs of each class the densities are estimated from.
    """

    relations: str = "RF2"
    homophily: str = "relation"
    neighbourhood: str = "global"
    inference: str = "cautious"
    scores: str = "combined"
    max_pairs: int = 10_000

    def __post_init__(self) -> None:
        check_choice("cautious.relations", self.relations, tuple(AXES))
        check_choice("cautious.homophily", self.homophily, ("class", "relation"))
        check_choice("cautious.neighbourhood", self.neighbourhood, ("global", "near"))
        check_choice("cautious.inference", self.inference, ("cautious", "aggressive"))
        check_choice("cautious.scores", self.scores, ("combined", "relational"))
        _check_range("cautious.max_pairs", self.max_pairs, 100, 1_000_000, int)


@dataclass(frozen=True)
class MrfSettings:
    """Inoue et al.

    beta: the weight of the pairwise terms; None tunes it on held-out frames.
    horizon: the horizon's row, as a share of the image's height from the top.
    svm_c: the SVM's cost of an error.
    """

    beta: float | None = None
    horizon: float = 0.5
    svm_c: float = 1.0

    def __post_init__(self) -> None:
        if self.beta is not None:
            _check_range("mrf.beta", self.beta, 0, 100, int, float)
        _check_range("mrf.horizon", self.horizon, 0.01, 1, int, float)
        _check_range("mrf.svm_c", self.svm_c, 0.0001, 1000, int, float)

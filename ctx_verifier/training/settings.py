"""The choices of a training run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ctx_verifier.decision.budget import check_budget
from ctx_verifier.errors import InputError, check_choice
from ctx_verifier.papers.inoue.method import MrfSettings
from ctx_verifier.papers.oramas.method import CautiousSettings
from ctx_verifier.screening import SCORE_SCALES

METHODS = ("context", "cautious", "mrf")
PROTOCOLS = ("driving", "kitti", "voc", "coco")
INGREDIENTS = (
    "relational",
    "layout",
    "placement",
    "overlap",
    "cross_class",
    "history",
    "appearance",
    "mrf",
)


@dataclass(frozen=True)
class Settings:
    """How to train.

    method: `context`, or one of the papers' `cautious` and `mrf`.
    protocol: the rules that label a box true or false.
    max_recall_loss: the model's default recall budget.
    history: whether the `context` method learns from earlier frames.
    without: the INGREDIENTS to leave out of the `context` method.
    score_scale: None tells it from the range of the scores.
    jobs: processes to use; -1 is one for each core. It does not change the result.
    """

    method: str = "context"
    protocol: str = "driving"
    max_recall_loss: float = 0.01
    history: bool = True
    without: tuple[str, ...] = ()
    score_scale: str | None = None
    seed: int = 0
    jobs: int = -1
    cautious: CautiousSettings = field(default_factory=CautiousSettings)
    mrf: MrfSettings = field(default_factory=MrfSettings)

    def __post_init__(self) -> None:
        check_budget(self.max_recall_loss)
        check_choice("method", self.method, METHODS)
        check_choice("protocol", self.protocol, PROTOCOLS)
        check_choice("history", self.history, (True, False))
        check_choice("score_scale", self.score_scale, (*SCORE_SCALES, None))
        if not isinstance(self.without, tuple | list):
            raise InputError(f"without is a list of names, not {self.without!r}")
        for name in self.without:
            check_choice("a name in without", name, INGREDIENTS)
        if type(self.seed) is not int or not 0 <= self.seed < 2**31:
            raise InputError(f"seed is a whole number from 0, not {self.seed!r}")
        if type(self.jobs) is not int or self.jobs == 0:
            raise InputError(f"jobs is a number of processes or -1, not {self.jobs!r}")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Settings:
        """Settings from plain values, as in a YAML file."""
        given = _known(cls, values, "the settings")
        for name, kind in (("cautious", CautiousSettings), ("mrf", MrfSettings)):
            if name in given:
                given[name] = kind(**_known(kind, given[name], name))
        return cls(**given)


def _known(kind: type[Any], values: object, where: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise InputError(f"{where} must be `name: value` pairs, not {values!r}")
    for name in values:
        check_choice(f"a name in {where}", name, tuple(known.name for known in fields(kind)))
    return dict(values)

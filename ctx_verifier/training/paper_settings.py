"""The options of the two published methods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CautiousSettings:
    """Oramas et al."""


@dataclass(frozen=True)
class MrfSettings:
    """Inoue et al."""

"""`ctx-verifier inspect`: what a model holds, and its validation figures."""

from __future__ import annotations

import argparse
import json
from itertools import compress
from typing import TYPE_CHECKING, Any

from ctx_verifier.cli import options

if TYPE_CHECKING:
    from ctx_verifier.model import Model

_MAX_SEQUENCES = 20
# The heading of each validation figure that is shown.
_FIGURES = {
    "raw_ap": "raw AP",
    "ap": "AP",
    "raw_false_at_equal_recall": "raw false at equal recall",
    "false_at_equal_recall": "false at equal recall",
    "false_boxes_removed_percent": "false removed %",
    "objects_lost_percent": "objects lost %",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a model file (default: the bundled one)")
    add("--json", action="store_true", help="print JSON, with every setting")


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.evaluation.tables import Table, table_text

    facts = _facts(options.load_model(args))
    if args.json:
        print(json.dumps(facts, indent=2))
        return
    settings, validation = facts.pop("settings"), facts.pop("validation")
    del facts["fingerprints"]
    facts |= {"protocol": settings["protocol"], "validation": validation["folds"]}
    facts |= settings.get(facts["method"], {})
    for name, value in facts.items():
        if name == "sequences" and len(value) > _MAX_SEQUENCES:
            value = [
                *value[:_MAX_SEQUENCES],
                f"and {len(value) - _MAX_SEQUENCES} more (see --json)",
            ]
        text = ", ".join(value) if isinstance(value, list | tuple) else str(value)
        print(f"{name.replace('_', ' '):<18} {text or 'none'}")
    rows = [
        [f"{row['source']} {row['class']}".strip(), *(f"{row[key]:.2f}" for key in _FIGURES)]
        for row in validation["figures"]
    ]
    if rows:
        print("\n" + table_text(Table("Out of fold", ["class", *_FIGURES.values()], rows)))


def _facts(model: Model) -> dict[str, Any]:
    from ctx_verifier.model import KINDS

    method, camera = model.method, model.camera
    facts = {
        "format_version": model.format_version,
        "classes": model.classes,
        "score_scale": model.score_scale,
        "camera": f"{camera.width}x{camera.height}" if camera else "any",
        "evidence": [KINDS[type(kind)].replace("_", " ") for kind in method.evidence],
        "max_recall_loss": model.budget.default,
    }
    facts["ranking_kept_for"] = list(compress(model.classes, model.rescoring.unchanged))
    return facts | model.info

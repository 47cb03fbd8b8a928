"""`ctx-verifier build`: train an appearance network, and a model around it."""

from __future__ import annotations

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_verifier.cli import options

if TYPE_CHECKING:
    from ctx_verifier.evidence.network import Network
    from ctx_verifier.model import Model
    from ctx_verifier.training.recipe import Recipe

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("recipe", type=Path, metavar="RECIPE", help="a YAML file that lists the data sets")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the model file to write")
    add("--network", metavar="MODEL", help="keep this model's network, which needs no PyTorch")
    add("--jobs", type=options.job_count, metavar="N", help="processes (default: one a core)")


def run(args: argparse.Namespace) -> None:
    from ctx_verifier.formats.outputs import check_output_file
    from ctx_verifier.training.recipe import read_recipe

    check_output_file(args.output, args.recipe)
    recipe = read_recipe(args.recipe)
    if args.jobs:
        recipe = replace(recipe, settings=replace(recipe.settings, jobs=args.jobs))
    model = recipe.fit(_network(args, recipe), progress=options.show_progress())
    model.save(args.output)
    for warning in model.info["warnings"]:
        _log.warning("%s", warning)
    print(f"Built a model for {', '.join(model.classes)}. Wrote {args.output}")


def _network(args: argparse.Namespace, recipe: Recipe) -> Model | Network:
    from ctx_verifier.model import Model

    if args.network:
        return Model.bundled() if args.network == "bundled" else Model.load(args.network)
    from ctx_verifier.training.network import build_network

    recipe.check()  # Before the hour is spent.
    return build_network(
        recipe.network_sets(), recipe.crops, recipe.settings.seed, progress=options.show_progress()
    )

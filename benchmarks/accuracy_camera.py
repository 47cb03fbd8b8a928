"""The bundled recipe with all of BDD100K left out, from the network too. Needs PyTorch."""

from dataclasses import replace

from accuracy_data import SMALL_DETECTORS, kept, recipe
from accuracy_pixels import main_case, print_main

CROPS = 2_500_000  # Half of the bundled network's, for half of the training data.


def build():
    from ctx_verifier.training.network import build_network

    def others(runs):
        return [run for run in runs if not run.name.startswith("bdd100k")]

    sets = [each for each in recipe().network if others(each.recordings)]
    smaller = replace(recipe(), network=sets, combiner=others(recipe().combiner))
    return smaller.fit(build_network(sets, CROPS))


def main(workers):
    model = kept("without-bdd100k", build)
    calls = [(model, f"bdd100k {detector}") for detector in SMALL_DETECTORS]
    print_main("A whole data set left out", workers.map("verifying", main_case, calls))

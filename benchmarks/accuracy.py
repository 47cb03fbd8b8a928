"""Accuracy on real detections, always on drives that the model has not seen.

Finds the data through CTX_DATA, and the small detectors' sets through CTX_IMAGES. Needs `trackers`,
for `peers` also `ensemble-boxes`, and for `rivals` and `camera` PyTorch.
"""

import argparse
import sys
from importlib import import_module

from ctx_verifier.workers import Workers

PARTS = ("trained", "unlabelled", "budget", "peers", "pixels", "blind", "rivals", "camera", "marks")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for part in [args.only] if args.only else PARTS:
        import_module(f"accuracy_{part}").main(Workers(args.jobs, sys.stderr.isatty()))


if __name__ == "__main__":
    main()

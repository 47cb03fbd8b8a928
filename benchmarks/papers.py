"""Rebuild the two papers' tables on our data, as Markdown.

    python benchmarks/papers.py [oramas] [inoue] [exact] [--scene-model ONNX]

`exact` compares the baked tables with the literal implementation in the tests. With a classifier,
`inoue` also measures the scene term, on the pictures in $CTX_IMAGES.
"""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "test"))

from papers_inoue import inoue  # noqa: E402
from papers_oramas import exact, oramas  # noqa: E402

PARTS = {"oramas": oramas, "inoue": inoue, "exact": exact}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    data = os.environ.get("CTX_DATA", ROOT.parent / "shared" / "data")
    parser.add_argument("--data", type=Path, default=data, help="default: $CTX_DATA")
    images = os.environ.get("CTX_IMAGES")
    parser.add_argument("--images", type=Path, default=images, help="default: $CTX_IMAGES")
    parser.add_argument("--scene-model", type=Path, metavar="ONNX", help="an image classifier")
    args = parser.parse_args()
    if not set(args.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if not args.data.is_dir():
        parser.error(f"{args.data}: no such folder; set CTX_DATA")
    if args.scene_model and not args.images:
        parser.error("--scene-model needs the pictures; set CTX_IMAGES")
    parts = PARTS | {"inoue": partial(inoue, images=args.images, scene_model=args.scene_model)}
    for part in args.parts or PARTS:
        for title, header, rows in parts[part](args.data):
            print(f"\n{title}\n")
            for cells in (header, ["---"] * len(header), *rows):
                shown = ("-" if cell.startswith("nan") else cell for cell in cells)
                print(f"| {' | '.join(shown)} |", flush=True)


if __name__ == "__main__":
    main()

"""COCO's AP, as pycocotools computes it."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

from ctx_verifier.evaluation.rankings import Figures, Image
from ctx_verifier.frames import Detections, canonical_class
from ctx_verifier.recordings import Labels


def coco_figures(images: Sequence[Image], classes: Sequence[str]) -> dict[str, Figures]:
    """Each labelled class's AP over IoU 0.5 to 0.95, AP50 and AP75, in percent."""
    # Imported here, as only this protocol needs it and a ROS install may lack it.
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    categories = {name: number for number, name in enumerate(classes)}
    found, truth = COCO(), COCO()
    # pycocotools reports its progress on standard output, which belongs to the result.
    with contextlib.redirect_stdout(io.StringIO()):
        for data, side in ((found, 0), (truth, 1)):
            entries = (
                {**entry, "image_id": number}
                for number, image in enumerate(images)
                for entry in _entries(image[side], categories)
            )
            data.dataset = {
                "images": [{"id": number} for number in range(len(images))],
                "categories": [{"id": number} for number in categories.values()],
                # pycocotools takes an id of 0 for "not matched".
                "annotations": [{**entry, "id": number} for number, entry in enumerate(entries, 1)],
            }
            data.createIndex()
        scorer = COCOeval(truth, found, "bbox")
        scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
        scorer.evaluate()
        scorer.accumulate()
    by_iou = 100 * scorer.eval["precision"][..., 0, 0].mean(axis=1).T
    return {
        name: {"ap": float(ap.mean()), "ap50": float(ap[0]), "ap75": float(ap[5])}
        for name, ap in zip(classes, by_iou, strict=True)
        if ap[0] >= 0
    }


def _entries(boxes: Detections | Labels, categories: dict[str, int]) -> Iterator[dict[str, Any]]:
    key, values = ("iscrowd", boxes.crowd) if isinstance(boxes, Labels) else ("score", boxes.scores)
    for name, (x1, y1, x2, y2), value in zip(
        map(canonical_class, boxes.classes), boxes.boxes.tolist(), values.tolist(), strict=True
    ):
        if name in categories:
            box, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
            yield {"category_id": categories[name], "bbox": box, "area": area, key: value}

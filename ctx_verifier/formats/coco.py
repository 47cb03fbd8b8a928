"""COCO's results format: one JSON list of scored boxes."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_verifier.errors import InputError
from ctx_verifier.evaluation.label_check import are_key_frames, mark_unlabelled
from ctx_verifier.formats.coco_instances import Instances
from ctx_verifier.formats.coco_json import Id, corners, id_order, identifier, number, parse
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.geometry import ious
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict

_SEPARATOR = re.compile(r"\s*[\[,]\s*")
_SCORE = re.compile(r'("score"\s*:\s*)[-+.\deE]+')
_CLEARLY_MORE = 2  # Ids are taken for file numbers if so many times more boxes then lie on objects.


class _Result(NamedTuple):
    """One entry. file_name: empty unless the exporter added it."""

    box: list[float]
    score: float
    class_name: str
    image: Id
    file_name: str


class CocoResults:
    """A results file as one recording of stills, in the order of their image ids."""

    def __init__(self, detections: Path, labels: Path | None, options: ReadOptions) -> None:
        options.pick([detections.stem], detections)
        self._path, self._text = detections, read_text(detections)
        self._entries = parse(self._text, detections) if self._text.strip() else []
        if not isinstance(self._entries, list):
            raise InputError(
                f"{detections}:1: COCO results are a list of boxes with scores; are these labels?"
            )
        info = labels or options.image_info
        if info is None:
            raise InputError(
                f"{detections}: a category id does not say which class it is; "
                "give the data set's instances file with --image-info"
            )
        instances = Instances(info, labelled=labels is not None)
        results = [self._read(row, instances) for row in range(len(self._entries))]
        paired = self._pair(results, instances, labelled=labels is not None)
        instances.check_layout([result.box for result in results], paired, detections)
        found = defaultdict(list)
        for row, image in enumerate(paired):
            found[image].append(row)

        images = sorted({*found, *(instances.cameras if labels else ())}, key=id_order)
        self._rows = [found.get(image, []) for image in images]
        frames, camera = [], next(iter(instances.cameras.values()), None)
        for image, rows in zip(images, self._rows, strict=True):
            # An image between key frames is not listed, and has the size of the one before.
            camera = instances.cameras.get(image, camera)
            boxes = Detections(
                [results[row].box for row in rows],
                [results[row].score for row in rows],
                [results[row].class_name for row in rows],
            )
            frames.append(Frame(boxes, camera or options.camera))
        truth = [instances.labels(each) if each in instances.cameras else None for each in images]
        names = [instances.file_names.get(image, str(image)) for image in images]
        recording = Recording(detections.stem, frames, truth if labels else None, names)
        self.recordings = mark_unlabelled([recording])

    def rewritten(self, verdicts: Sequence[Sequence[Verdict]]) -> dict[Path, str]:
        """The file's text with new scores and without pruned entries; all else stays as it is."""
        text, spans = self._text, self._spans()
        if not spans:
            return {self._path: text}
        kept = {}
        for rows, verdict in zip(self._rows, verdicts[0], strict=True):
            for row, keep, score in zip(rows, verdict.keep, verdict.scores.tolist(), strict=True):
                if keep:
                    kept[row] = self._rescored(row, text[slice(*spans[row])], score)
        pieces: list[str] = []
        for row in sorted(kept):
            pieces += [text[spans[row - 1][1] : spans[row][0]] if pieces else "", kept[row]]
        return {self._path: text[: spans[0][0]] + "".join(pieces) + text[spans[-1][1] :]}

    def _read(self, row: int, instances: Instances) -> _Result:
        entry = self._entries[row]
        try:
            return _Result(
                corners(entry),
                number(entry, "score"),
                instances.class_name(identifier(entry, "category_id")),
                identifier(entry, "image_id"),
                str(entry.get("file_name") or ""),
            )
        except InputError as error:
            raise self._at(row, error) from None

    def _pair(self, results: Sequence[_Result], instances: Instances, labelled: bool) -> list[Id]:
        """Each result's image. Exporters that never saw the labels make ids from file names."""
        keys = list(dict.fromkeys((result.image, result.file_name) for result in results))
        by_id = {key: key[0] for key in keys if key[0] in instances.cameras}
        named = {key: instances.images_named(key[1] or key[0]) for key in keys}
        by_name = {
            key: key[0] if key[0] in images else images[0]
            for key, images in named.items()
            if len(images) == 1 or key[0] in images
        }
        if any(file_name and images for (_, file_name), images in named.items()):
            use_names = True
        elif len(by_id) == len(by_name) and by_id != by_name:
            # The ids are file numbers as well. Only the labels can tell which was meant.
            hits = [_hits(results, pairing, instances) for pairing in (by_id, by_name)]
            use_names = hits[1] > _CLEARLY_MORE * hits[0]
        else:
            use_names = len(by_name) > len(by_id)
        chosen = by_name if use_names else by_id
        in_order = sorted(
            keys, key=lambda key: id_order(key[1] if use_names and key[1] else key[0])
        )
        # Labels may list key frames alone. Wrong ids, in contrast, find few of the listed images.
        sparse = (
            labelled
            and 2 * len(chosen) > len(instances.cameras)
            and are_key_frames([key in chosen for key in in_order])
        )
        paired = []
        for row, result in enumerate(results):
            key, name = (result.image, result.file_name), result.file_name or result.image
            try:
                if key in chosen:
                    paired.append(chosen[key])
                elif use_names and named[key]:
                    raise InputError(f"several images of {instances.path} are named {name}")
                elif sparse:
                    paired.append(f"{name} (not labelled)" if use_names else result.image)
                elif use_names:
                    raise InputError(f"no image of {instances.path} is named {name}")
                else:
                    paired.append(instances.image(result.image))
            except InputError as error:
                raise self._at(row, error) from None
        return paired

    def _at(self, row: int, error: InputError) -> InputError:
        line = self._text.count("\n", 0, self._spans()[row][0]) + 1
        return InputError(f"{self._path}:{line}: entry {row + 1}: {error}")

    def _spans(self) -> list[tuple[int, int]]:
        """Where each entry starts and ends in the text."""
        decoder, spans, end = json.JSONDecoder(), [], 0
        while self._entries and (separator := _SEPARATOR.match(self._text, end)):
            end = decoder.raw_decode(self._text, separator.end())[1]
            spans.append((separator.end(), end))
        return spans

    def _rescored(self, row: int, text: str, score: float) -> str:
        entry = self._entries[row]
        if score == entry["score"]:
            return text
        text, count = _SCORE.subn(rf"\g<1>{score!r}", text)
        # A nested "score" is not the detection's own.
        return text if count == 1 else json.dumps({**entry, "score": score}, ensure_ascii=False)


def _hits(
    results: Sequence[_Result], pairing: dict[tuple[Id, str], Id], instances: Instances
) -> int:
    """How many boxes lie on an object of the image that they are paired with."""
    boxes = defaultdict(list)
    for result in results:
        if (image := pairing.get((result.image, result.file_name))) is not None:
            boxes[image].append(result.box)
    overlaps = (ious(np.array(own), instances.labels(image).boxes) for image, own in boxes.items())
    return sum(np.count_nonzero(overlap >= 0.5) for overlap in overlaps)

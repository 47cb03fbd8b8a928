"""COCO's results format: one JSON list of scored boxes."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.formats.coco_instances import Instances
from ctx_verifier.formats.coco_json import Id, corners, id_order, identifier, number, parse
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.text import read_text
from ctx_verifier.frames import Detections, Frame
from ctx_verifier.recordings import Recording
from ctx_verifier.verdict import Verdict

_SEPARATOR = re.compile(r"\s*[\[,]\s*")
_SCORE = re.compile(r'("score"\s*:\s*)[-+.\deE]+')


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
        boxes, scores, classes, found = self._read(instances)

        images = sorted(found if labels is None else instances.cameras, key=id_order)
        self._rows = [found.get(image, []) for image in images]
        frames = [
            Frame(
                Detections(
                    [boxes[row] for row in rows],
                    [scores[row] for row in rows],
                    [classes[row] for row in rows],
                ),
                instances.cameras[image] or options.camera,
            )
            for image, rows in zip(images, self._rows, strict=True)
        ]
        self.recordings = [
            Recording(
                detections.stem,
                frames,
                None if labels is None else [instances.labels(image) for image in images],
                [instances.file_names[image] for image in images],
            )
        ]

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

    def _read(
        self, instances: Instances
    ) -> tuple[list[list[float]], list[float], list[str], dict[Id, list[int]]]:
        boxes, scores, classes = [], [], []
        rows_by_image = defaultdict(list)
        for row, entry in enumerate(self._entries):
            try:
                boxes.append(corners(entry))
                scores.append(number(entry, "score"))
                classes.append(instances.class_name(identifier(entry, "category_id")))
                rows_by_image[instances.image(identifier(entry, "image_id"))].append(row)
            except InputError as error:
                line = self._text.count("\n", 0, self._spans()[row][0]) + 1
                raise InputError(f"{self._path}:{line}: entry {row + 1}: {error}") from None
        return boxes, scores, classes, rows_by_image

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

"""Which split of a YOLO data set a folder of predictions was made on."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ctx_verifier.errors import InputError
from ctx_verifier.formats.yolo.dataset import Split, is_yaml, splits_in

_log = logging.getLogger(__name__)


def pair_splits(found: list[Split], detections: Path, labels: Path) -> list[list[Split]]:
    """For each folder of predictions, the labelled splits that have images of the same names."""
    known = splits_in(labels)
    if detections.is_file() and not is_yaml(detections):
        if labels.is_file() and not is_yaml(labels):  # Two files given by hand are a pair.
            [only], stems = known, [detections.stem]
            image = dict(zip(stems, only.images.values(), strict=False))
            return [[replace(only, texts={detections.stem: labels}, images=image)]]
        known = [_narrowed(each, detections.stem) for each in known]
    if len(found) == len(known) == 1 and not found[0].texts:  # Nothing was detected.
        return [known]

    named, holders = defaultdict(list), defaultdict(list)
    for index, each in enumerate(known):
        named[each.name].append(index)
        for stem in each.stems:
            holders[stem].append(index)
    taken: dict[int, Split] = {}
    pairs = []
    for split in found:
        # Splits may reuse file names, so one that is named like the folder comes first.
        namesakes = [n for n in named[split.name] if not known[n].stems.isdisjoint(split.texts)]
        indices = namesakes or sorted({n for stem in split.texts for n in holders[stem]})
        pairs.append([known[index] for index in indices])
        _check_pair(split, pairs[-1], labels)
        for index in indices:
            if (first := taken.setdefault(index, split)) is not split:
                raise InputError(
                    f"{detections}: {first.folder} and {split.folder} both hold predictions on "
                    f"{known[index].folder}; give one of them"
                )
    return pairs


def _narrowed(split: Split, stem: str) -> Split:
    texts, images = ({stem: of[stem]} if stem in of else {} for of in (split.texts, split.images))
    return replace(split, texts=texts, images=images)


def _check_pair(split: Split, paired: list[Split], labels: Path) -> None:
    labelled: dict[str, Split] = {}
    for each in paired:
        for stem in each.stems:
            if (first := labelled.setdefault(stem, each)) is not each:
                raise InputError(
                    f"{labels}: {first.name} and {each.name} use the same file names; "
                    f"give the folder of one, such as {each.folder}"
                )
    strays = [file for stem, file in split.texts.items() if stem not in labelled]
    if not strays:
        return
    # Of numbered frames, a data set may hold only those that were labelled.
    has_images = any(each.images for each in paired)
    if not paired or (has_images and not strays[0].stem[-1].isdecimal()):
        raise InputError(f"{labels}: has no label file or image named like {strays[0]}")
    _log.warning(
        "%s: has no label file or image for %d of the predictions, such as %s; unless only "
        "every n-th frame is labelled, their boxes count as false",
        *(labels, len(strays), strays[0].name),
    )

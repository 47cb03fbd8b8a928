"""`adapt` with marks, on generated drives into which a steady ghost is put."""

from dataclasses import replace

import numpy as np
import pytest

from ctx_verifier import Camera, Detections, Labels, Model, adapt
from ctx_verifier.evaluation.cards import review_cards
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.evaluation.matching import covers
from ctx_verifier.formats.marks import Mark, write_marks
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from support.commands import refuse, succeed
from support.models import assert_same, changed, joined, run, with_frames
from support.needs import need
from support.street import street_recording

STICKER = [60.0, 172, 150, 236]  # On the windscreen, where a car of its size might be.
BUNDLED = Model.bundled()


def haunted(seed, frames=130, name="Car"):
    """A drive whose every frame ends with a box on the STICKER. Its cars are called `name`."""
    rng = np.random.default_rng(seed)

    def renamed(names):
        return [name if each == "Car" else each for each in names]

    def add(frame):
        found = frame.detections
        boxes = [*found.boxes, STICKER + rng.normal(0, 2, 4)]
        scores = [*found.scores, rng.uniform(0.5, 0.6)]
        return replace(
            frame, detections=Detections(boxes, scores, renamed([*found.classes, "Car"]))
        )

    drive = with_frames(street_recording(seed, frames), add)
    labels = [Labels(each.boxes, renamed(each.classes)) for each in drive.labels]
    return replace(drive, labels=labels, images=None)


def marks_on(drive, count=100):
    """What a careful person makes of the review page's first cards."""
    marks = []
    for card in review_cards([drive], [run(BUNDLED, drive.frames)])[:count]:
        hits = [covers(drive.frames[f].detections, drive.labels[f])[r].any() for f, r in card.boxes]
        marks.append(Mark(0, card.boxes, "real" if np.mean(hits) >= 0.5 else "ghost"))
    return marks


def sticker_kept(verdicts):
    return np.mean([verdict.keep[-1] for verdict in verdicts])


DRIVE, UNSEEN = haunted(0), haunted(9)


@pytest.fixture(scope="module")
def adapted():
    return adapt([DRIVE], marks=marks_on(DRIVE), jobs=1)


def test_a_marked_ghost_is_gone_on_another_drive_within_the_budget(adapted):
    before, after = (run(model, UNSEEN.frames) for model in (BUNDLED, adapted))
    assert sticker_kept(before) > 0.9
    assert sticker_kept(after) == 0
    assert after[-1].reasons[len(after[-1].input) - 1] == "resembles a marked ghost"
    assert (
        max(each.objects_lost_percent for each in evaluate([UNSEEN], [after]).pruning.values()) <= 1
    )


def test_a_ghosts_place_means_nothing_on_another_camera(adapted):
    frames = [replace(frame, camera=Camera(1920, 1080)) for frame in UNSEEN.frames]
    here, there = (run(adapted, each)[-1].probabilities[-1] for each in (UNSEEN.frames, frames))
    assert here < there / 4


def test_a_sure_box_in_a_ghosts_place_stays(adapted):
    frames = [changed(f, scores=[*f.detections.scores[:-1], 0.9]) for f in UNSEEN.frames]
    assert sticker_kept(run(adapted, frames)) == 1


def test_a_budget_of_nothing_still_prunes_nothing(adapted):
    assert joined(run(adapted, UNSEEN.frames, max_recall_loss=0), "keep").all()


def test_it_is_stored_whole(adapted, tmp_path):
    adapted.save(tmp_path / "mine.npz")
    assert_same(run(Model.load(tmp_path / "mine.npz"), UNSEEN.frames), run(adapted, UNSEEN.frames))


def test_its_figures_are_from_tracks_that_it_did_not_learn_from():
    """The sticker is one track, so the model that is asked about it has never seen it."""
    sticker = [(index, len(frame.detections) - 1) for index, frame in enumerate(DRIVE.frames)]
    model = adapt([DRIVE], marks=[Mark(0, sticker, "ghost")], jobs=1)
    [row] = model.info["validation"]["marks"]
    assert (row["ghosts"], row["real"], row["cut_set"]) == ([1, 0, 0], [0, 0, 0], False)
    np.testing.assert_allclose(row["fixed_places"], [STICKER], atol=2)
    assert sticker_kept(run(model, UNSEEN.frames)) == 0


def test_a_few_marks_leave_the_cuts_and_unsure_ones_change_nothing():
    marks, without = marks_on(DRIVE), adapt([DRIVE], jobs=1)
    few = adapt([DRIVE], marks=marks[:4], jobs=1)
    np.testing.assert_array_equal(few.budget.cuts(0.01), without.budget.cuts(0.01))
    unsure = adapt([DRIVE], marks=[mark._replace(mark="unsure") for mark in marks], jobs=1)
    assert_same(run(unsure, UNSEEN.frames), run(without, UNSEEN.frames))


def test_marks_that_call_everything_real_make_it_prune_less(adapted):
    marks = [mark._replace(mark="real") for mark in marks_on(DRIVE)]
    wary, usual = (run(m, UNSEEN.frames) for m in (adapt([DRIVE], marks=marks, jobs=1), adapted))
    assert joined(wary, "rejected").sum() < joined(usual, "rejected").sum() - len(usual)


def test_a_class_that_the_bundled_model_lacks_is_pruned_only_with_marks():
    drive, unseen = haunted(0, name="forklift"), haunted(9, name="forklift")
    marked, unmarked = (adapt([drive], marks=each, jobs=1) for each in (marks_on(drive), []))
    assert marked.classes[-1] == unmarked.classes[-1] == "forklift"
    after = run(marked, unseen.frames)
    assert (sticker_kept(run(unmarked, unseen.frames)), sticker_kept(after)) == (1, 0)
    assert evaluate([unseen], [after]).pruning["forklift"].objects_lost_percent <= 1


@pytest.mark.parametrize("name", ["Car", "forklift"])
def test_a_short_real_drive_with_its_pixels(data, name):
    need("cv2")
    root = data / "kitti-tracking"
    options = ReadOptions(("0000",), images=root / "image_02")
    [drive] = read_recordings(root / "detections/yolox", root / "label_02", options)
    drive = with_frames(
        drive, lambda f: changed(f, classes=[c.replace("Car", name) for c in f.detections.classes])
    )
    labels = [
        Labels(each.boxes, [c.replace("Car", name) for c in each.classes]) for each in drive.labels
    ]
    drive = replace(drive, labels=labels)
    model = adapt([drive], marks=marks_on(drive), jobs=1)
    verdicts = run(model, drive.frames_with_images())
    assert joined(verdicts, "judged").mean() > 0.99
    assert joined(verdicts, "looked").any()
    assert (
        max(each.objects_lost_percent for each in evaluate([drive], [verdicts]).pruning.values())
        <= 1
    )


def test_the_command_prints_what_to_expect_and_refuses_other_marks(data, tmp_path, capsys):
    root, marks, output = data / "kitti-tracking", tmp_path / "marks.json", tmp_path / "mine.npz"
    found = root / "detections/yolox"
    [drive] = read_recordings(found / "0000.txt", root / "label_02/0000.txt")
    write_marks(marks, [drive], marks_on(drive))
    error = refuse(capsys, "adapt", found / "0003.txt", "-o", output, "--marks", marks)
    assert "another recording" in error
    assert not output.exists()
    printed = succeed(capsys, "adapt", found / "0000.txt", "-o", output, "--marks", marks).out
    for row in Model.load(output).info["validation"]["marks"]:
        assert "{1} to {2} of {0}".format(*row["real"]) in printed
    assert "ghosts" in printed


@pytest.mark.parametrize("case", ["it leaves", "a sure car is there once"])
def test_a_ghost_is_not_taken_to_be_fixed_if(case):
    frames = list(DRIVE.frames)
    sticker = [(index, len(frame.detections) - 1) for index, frame in enumerate(frames)][:50]
    if case == "it leaves":
        frames[50:] = street_recording(0, 130).frames[50:]
    else:
        frames[90] = changed(frames[90], scores=[*frames[90].detections.scores[:-1], 0.95])
    model = adapt([replace(DRIVE, frames=frames)], marks=[Mark(0, sticker, "ghost")], jobs=1)
    assert sticker_kept(run(model, UNSEEN.frames)) > 0.9

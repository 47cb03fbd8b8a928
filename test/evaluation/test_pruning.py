"""The figures of pruning, on drives small enough to count by hand."""

import pytest

from ctx_verifier import Detections, Frame, Labels, Recording
from ctx_verifier.evaluation.evaluate import evaluate
from support.verdicts import verdict_on

OBJECT, LOOSE, PHANTOM = (0, 0, 50, 50), (5, 0, 55, 50), (300, 0, 350, 50)


def drive(story, name="a", track=7):
    """One car, frame by frame: K kept, P pruned, `.` not detected; lower case if hidden."""
    frames, labels, verdicts = [], [], []
    for letter in story:
        seen = letter != "."
        found = Detections([OBJECT] * seen, [0.5] * seen, ["Car"] * seen)
        frames.append(Frame(found))
        labels.append(Labels([OBJECT], ["Car"], occlusion=3 * letter.islower(), tracks=track))
        verdicts.append(verdict_on(found, keep=[letter in "Kk"] * seen))
    return Recording(name, frames, labels), verdicts


def pruning(*drives):
    return evaluate(*zip(*drives, strict=True)).pruning["car"]


def one_image(found, labels, **answer):
    return evaluate([Recording("a", [Frame(found)], [labels])], [[verdict_on(found, **answer)]])


def test_hidden_objects_count_as_lost_and_undetected_ones_do_not():
    figures = pruning(drive("KKp..K"))
    assert (figures.objects_lost, figures.objects_covered) == (1, 4)
    assert figures.objects_lost_percent == 25


def test_the_worst_drive_has_the_largest_share_not_the_largest_count():
    figures = pruning(drive("PPKKKKKK", "long"), drive("PK", "short"), drive("KK", "clean"))
    assert (figures.worst_drive, figures.worst_drive_lost_percent) == ("short", 50)
    assert pruning(drive("KK")).worst_drive is None


def test_a_track_id_means_another_object_in_another_drive():
    figures = pruning(drive("PP"), drive("PK"), drive(".."))
    assert (figures.tracks, figures.tracks_never_published) == (2, 1)


@pytest.mark.parametrize(("story", "frames"), [("KK", 0), ("PKPPKP", 2), ("KP..PPK", 3)])
def test_longest_dropout(story, frames):
    assert pruning(drive(story)).longest_dropout == frames


@pytest.mark.parametrize(
    ("story", "delay", "prompt"),
    [("..K", 0, 100), ("PK", 1, 100), ("P.K", 2, 0), ("pppPK", 1, 100), ("PP", None, 0)],
)
def test_delay_runs_from_the_first_true_box(story, delay, prompt):
    figures = pruning(drive(story))
    assert (figures.longest_delay, figures.published_within_one_frame_percent) == (delay, prompt)


def test_labels_without_tracks_give_no_track_figures():
    figures = pruning(drive("PK", track=-1))
    assert figures.tracks is figures.longest_dropout is figures.tracks_never_published is None


def test_a_duplicate_that_outlives_the_true_box_takes_its_place():
    found = Detections([OBJECT, LOOSE, PHANTOM], [0.9, 0.5, 0.4], ["Car"] * 3)
    result = one_image(found, Labels([OBJECT], ["Car"]), keep=[False, True, True])
    figures = result.pruning["car"]
    assert (figures.false_boxes, figures.false_boxes_removed, figures.objects_lost) == (2, 1, 0)
    assert result.pruned["car"]["ap"] == 100


def test_boxes_are_matched_again_after_rescoring():
    found = Detections([OBJECT, LOOSE], [0.9, 0.5], ["Car"] * 2)
    assert (
        one_image(found, Labels([OBJECT], ["Car"]), scores=[0.1, 0.8]).verified["car"]["ap"] == 100
    )


def test_an_object_of_another_class_is_protected_too():
    found = Detections([OBJECT, LOOSE, PHANTOM], [0.5] * 3, ["Car", "Truck", "Car"])
    labels = Labels([OBJECT, PHANTOM], ["Truck", "Tram"])
    figures = one_image(found, labels, keep=[False, True, False]).pruning["car"]
    assert (figures.objects_lost, figures.objects_left_bare, figures.false_boxes) == (2, 1, 0)

import json

import pytest

from support.commands import refuse, succeed, write_streets
from support.kitti_files import tracking_row, write
from support.needs import need


def figures(capsys, *words):
    return json.loads(succeed(capsys, "evaluate", *words, "--json").out)


@pytest.mark.parametrize("protocol", ["driving", "kitti", "voc", "coco"])
def test_stages_equal_the_scores_of_what_verify_writes(capsys, tmp_path, protocol):
    if protocol == "coco":
        need("pycocotools")
    found, labels = write_streets(tmp_path)
    succeed(capsys, "verify", found, "-o", tmp_path / "pruned")
    succeed(capsys, "verify", found, "-o", tmp_path / "verified", "--keep-all")
    rest = labels, "--protocol", protocol
    both = figures(capsys, found, *rest, "--model", "bundled")["classes"]
    assert list(both) == ["Car", "Pedestrian"]
    for stage, folder in {"raw": "found", "verified": "verified", "pruned": "pruned"}.items():
        alone = figures(capsys, tmp_path / folder, *rest)["classes"]
        assert {name: {"raw": both[name][stage]} for name in both} == alone


def test_the_table_shows_the_figures_of_the_json(capsys, tmp_path):
    words = *write_streets(tmp_path), "--model", "bundled"
    car = figures(capsys, *words)["classes"]["Car"]
    text = " ".join(succeed(capsys, "evaluate", *words).out.split())
    for stage in ("raw", "verified", "pruned"):
        assert f"Car {stage} {car[stage]['ap']:.2f} {car[stage]['ceiling']:.2f}" in text
    assert "({objects_lost} of {objects_covered})".format(**car["pruning"]) in text
    assert "Car {tracks_never_published} of {tracks}".format(**car["pruning"]) in text
    assert [row["threshold"] for row in car["downstream"]] == [0.3, 0.5, 0.7, 0.85]
    for row in car["downstream"]:
        shown = (
            "Car {threshold} {raw_objects} -> {objects} {objects_percent:.1f}% {objects_lost} "
            "{raw_boxes_on_nothing} -> {boxes_on_nothing} {tracks_on_time_percent:.1f}% "
        )
        assert shown.format(**row) in text


@pytest.mark.parametrize("protocol", ["driving", "kitti", "voc"])
def test_an_empty_file_finds_nothing(capsys, tmp_path, protocol):
    files = write(tmp_path / "a.txt"), write(tmp_path / "b.txt", tracking_row())
    rest = "--protocol", protocol, "--model", "bundled", "--report", tmp_path / "a.html"
    assert set(figures(capsys, *files, *rest)["mean"]["pruned"].values()) == {0}


def test_coco_files_default_to_voc_over_every_labelled_class(capsys, tmp_path):
    box = {"image_id": 1, "bbox": [0, 0, 9, 9]}
    instances = {
        "images": [{"id": 1}],
        "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "cat"}],
        "annotations": [{**box, "category_id": 1}, {**box, "category_id": 2}],
    }
    found = write(tmp_path / "a.json", json.dumps([{**box, "category_id": 1, "score": 1}]))
    result = figures(capsys, found, write(tmp_path / "b.json", json.dumps(instances)))
    assert (result["protocol"], list(result["classes"])) == ("voc", ["cat", "person"])
    assert result["mean"] == {"raw": {"ap": 50}}


def test_a_report_never_replaces_the_labels(capsys, tmp_path):
    found, labels = write_streets(tmp_path, frames=3)
    assert "overwrite" in refuse(capsys, "evaluate", found, labels, "--report", labels / "0001.txt")


@pytest.mark.parametrize("as_bag", [False, True])
def test_labels_on_every_fifth_frame_are_scored_alone(capsys, tmp_path, as_bag):
    def rows(step, **fields):
        return (tracking_row(n, **fields) for n in range(0, 40, step))

    found, labels = (
        write(tmp_path / "a.txt", *rows(1, score=0.5)),
        write(tmp_path / "b.txt", *rows(5)),
    )
    if as_bag:
        need("rosbags")
        succeed(capsys, "bag", found, "-o", found := tmp_path / "bag")
    result = figures(capsys, found, labels)
    assert (result["frames"], result["labelled_frames"]) == (40, 8)
    assert result["classes"]["Car"]["raw"]["false_boxes"] == 0
    assert "the 8 with labels are scored" in succeed(capsys, "evaluate", found, labels).out

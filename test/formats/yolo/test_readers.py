"""YOLO's text files, read and rewritten."""

import json

import numpy as np
import pytest

from ctx_verifier import Camera, InputError, Model
from ctx_verifier.formats.sources import ReadOptions, open_files, read_recordings
from support.commands import refuse, snapshot, succeed, write_streets
from support.kitti_files import write
from support.needs import need
from support.text_files import NAMES, kitti_rows, write_image, write_yolo, yolo_shape
from support.verdicts import verdict_on

KITTI = (1242, 375)
STATED = {"camera": Camera(200, 100), "class_names": {0: "person", 1: "car"}}
WORDS = ["--image-size", "1242x375", "--class-names", ",".join(NAMES)]
BOX = "1 0.5 0.5 0.2 0.4"  # In pixels, 80 30 120 70.
DIAMOND = "1 0.5 0.3 0.6 0.5 0.5 0.7 0.4 0.5"
POSE = f"{BOX} 0.45 0.4 2 0 0 0 0.55 0.65 1"


def read(path, labels=None, **options):
    return read_recordings(path, labels, ReadOptions(**STATED | options))


def all_boxes(path, **options):
    [recording] = read_recordings(path, None, ReadOptions(**options))
    found = [frame.detections for frame in recording.frames]
    return np.vstack([np.c_[each.boxes, each.scores] for each in found])


@pytest.mark.parametrize(
    ("shape", "tracked"), [("box", False), ("box", True), ("outline", True), ("pose", False)]
)
def test_a_real_video_gets_the_verdicts_that_it_gets_in_kittis_format(
    capsys, data, tmp_path, shape, tracked
):
    source = data / "kitti-tracking/detections/yolox/0014.txt"
    found = write_yolo(tmp_path / "in", kitti_rows(source), KITTI, shape=shape, tracked=tracked)
    budget, pose = ["--max-recall-loss", 0.2], (17, 3) if shape == "pose" else None
    succeed(capsys, "verify", source, "-o", tmp_path / "out.txt", *budget)
    words = [*WORDS, *budget, *(["--keypoints", "17x3"] if pose else [])]
    for _ in range(2):  # The second run replaces the files of the first.
        succeed(capsys, "verify", found, "-o", tmp_path / "out", *words)
    expected = all_boxes(tmp_path / "out.txt")
    stated = {"camera": Camera(*KITTI), "class_names": dict(enumerate(NAMES)), "keypoints": pose}
    assert len(expected) < len(all_boxes(source))
    np.testing.assert_allclose(all_boxes(tmp_path / "out", **stated), expected, atol=1e-6)

    def without_scores(path):
        rows = map(str.split, path.read_text().splitlines())
        return {(*row[: -1 - tracked], *row[len(row) - tracked :]) for row in rows}

    for file in found.iterdir():
        assert without_scores(tmp_path / "out" / file.name) <= without_scores(file)


def test_real_stills_give_the_figures_that_they_give_in_cocos_format(capsys, data, tmp_path):
    instances = json.loads((data / "voc2007/instances_b.json").read_text())
    results = json.loads((data / "voc2007/detections/mobilenet-yolov3_b.json").read_text())
    images = [each for each in instances["images"] if (each["width"], each["height"]) == (500, 375)]
    ids = {each["id"] for each in images[:200]}
    # YOLO has no flag for difficult objects. An image with no box has no file.
    objects = [a for a in instances["annotations"] if a["image_id"] in ids and not a["iscrowd"]]
    results = [each for each in results if each["image_id"] in ids and each["image_id"] % 9]
    numbers = {each["id"]: number for number, each in enumerate(instances["categories"])}
    for folder, entries in (("found", results), ("labels/val", objects)):
        (tmp_path / folder).mkdir(parents=True)
        for entry in entries:
            x, y, width, height = entry["bbox"]
            shape = yolo_shape((x, y, x + width, y + height), (500, 375))
            with (tmp_path / folder / f"{entry['image_id']:06d}.txt").open("a") as file:
                print(numbers[entry["category_id"]], *shape, entry.get("score", ""), file=file)
    names = [each["name"] for each in instances["categories"]]
    yolo = tmp_path / "found", write(tmp_path / "data.yaml", f"val: images/val\nnames: {names}")
    subset = instances | {"images": images[:200], "annotations": objects}
    coco = [write(tmp_path / f"{n}.json", json.dumps(v)) for n, v in enumerate((results, subset))]
    ours, theirs = (
        json.loads(succeed(capsys, "evaluate", *files, "--json", "--image-size", "500x375").out)
        for files in (yolo, coco)
    )
    assert (ours["protocol"], ours["classes"]) == ("voc", theirs["classes"])


def test_the_other_commands_take_videos(capsys, tmp_path):
    for kitti, yolo in zip(write_streets(tmp_path, (0, 1, 2)), ("run", "truth"), strict=True):
        for file in kitti.iterdir():
            rows = [row for row in kitti_rows(file) if row[2] in NAMES]
            write_yolo(tmp_path / yolo, rows, KITTI, stem=f"drive{file.stem}_{{}}")
    run, model, words = tmp_path / "run", tmp_path / "model.npz", [*WORDS, "--fps", 10, "--jobs", 1]
    succeed(capsys, "train", run, tmp_path / "truth", "-o", model, "--method", "mrf", *words)
    assert Model.load(model).info["sequences"] == ["drive0000", "drive0001", "drive0002"]
    found = succeed(capsys, "retrieve", run, "--model", model, "--query", "drive0001/9", *words)
    assert "drive0001/9  boxes" in found.out
    assert "120 frames" in succeed(capsys, "review", run, "-o", tmp_path / "a.html", *words).out


@pytest.mark.parametrize(
    ("row", "keypoints"),
    [
        (f"{BOX} {{}}", None),
        (" 1.0\t0.5  0.5 0.2 0.4 {} 12 \r\n", None),
        (f"{DIAMOND} {{}}", None),
        (f"{DIAMOND} 0.5 0.5 {{}} 3\n", None),
        (f"{POSE} {{}}\n", (3, 3)),
        (f"{POSE} {{}} 3\n", (3, 3)),
        (f"{BOX} 0.45 0.4 0.5 0.5 {{}}\n", (2, 2)),
        (f"{BOX} {{}} 3\n", (3, 3)),
    ],
)
def test_each_shape_gives_its_box_and_only_its_score_is_rewritten(tmp_path, row, keypoints):
    path = write(tmp_path / "a.txt", row.format("0.5"))
    files = open_files(path, None, ReadOptions(**STATED, keypoints=keypoints))
    found = files.recordings[0].frames[0].detections
    np.testing.assert_allclose(found.boxes, [[80, 30, 120, 70]])
    assert (found.scores.tolist(), found.classes) == ([0.5], ("car",))
    assert files.rewritten([[verdict_on(found, [0.125])]]) == {path: row.format("0.125")}
    assert files.rewritten([[verdict_on(found, keep=[False])]]) == {path: ""}


@pytest.mark.parametrize("ending", ["", " 0.9", " 0.9 4"])
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("count", [4, 5, 17])
def test_poses_are_never_taken_for_outlines(tmp_path, ending, dimensions, count):
    random, rows = np.random.default_rng(0), []
    for _ in range(20):
        centre, size = random.uniform(0.3, 0.7, 2), random.uniform(0.05, 0.4, 2)
        points = np.c_[centre + size * random.uniform(-0.5, 0.5, (count, 2)), random.random(count)]
        values = [*centre, *size, *points[:, :dimensions].ravel()]
        rows.append(f"0 {' '.join(f'{value:g}' for value in values)}{ending}\n")
    with pytest.raises(
        InputError, match=rf"a\.txt:1: .*poses; give --keypoints {count}x{dimensions}"
    ):
        read(write(tmp_path / "a.txt", *rows))


@pytest.mark.parametrize("count", [3, 4, 5, 6, 8, 20])
def test_outlines_of_one_length_are_not_taken_for_poses(tmp_path, count):
    random, rows = np.random.default_rng(0), []
    for _ in range(20):
        angles = random.uniform(0, 7) + np.arange(count) * 2 * np.pi / count
        radii = random.uniform(0.01, 0.25, 2)
        points = random.uniform(0.25, 0.75, 2) + radii * np.c_[np.cos(angles), np.sin(angles)]
        rows.append(f"0 {' '.join(f'{value:g}' for value in points.ravel())} 0.5\n")
    assert len(read(write(tmp_path / "a.txt", *rows))[0].frames[0].detections) == 20


def test_an_unclipped_box_may_be_taller_than_its_image(tmp_path):
    [recording] = read(write(tmp_path / "a.txt", "0 0.5 0.5 0.5 3 0.9"))
    assert recording.frames[0].detections.boxes.tolist() == [[50, -100, 150, 200]]


def test_outlines_of_under_three_points_pass_unchanged(capsys, tmp_path):
    specks = "1 0.31\n1 0.5 0.5 0.32\n1 0.5 0.5 0.5 0.501 0.33\n"
    source = write(tmp_path / "a.txt", f"{DIAMOND} 0.9\n", specks)
    printed = succeed(capsys, "verify", source, "-o", tmp_path / "b.txt", *WORDS)
    assert (tmp_path / "b.txt").read_text().endswith(specks)
    assert not read(source)[0].frames[0].detections.boxes[1:].any()
    assert "kept 4 of 4" in printed.out


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (BOX, "save_conf=True"),
        (DIAMOND, "save_conf=True"),
        (f"{BOX} 0.9 0.5", "whole track id"),
        ("1 0.5 0.5 0.2", "6 or more columns"),
        (f"{BOX} 0,9", "finite number, not '0,9'"),
        (f"{BOX} nan", "finite number, not 'nan'"),
        ("car 0.5 0.5 0.2 0.4 0.9", "class must be a finite number"),
        ("2 0.5 0.5 0.2 0.4 0.9", "class 2 is not among those of --class-names"),
        ("1 100 50 40 40 0.9", "fractions of the image, not 100"),
        ("1 0.5 0.5 -0.2 0.4 0.9", "negative width"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"a\.txt:3: .*{cause}"):
        read(write(tmp_path / "a.txt", f"{BOX} 0.9\n\n", row))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (f"{BOX} 1\n{BOX} 2\n", {}, ":2: .*as track ids are"),
        ("1 0.95 0.6 0.5 0.1 0.1\n" * 12, {}, ":1: .*score comes before"),
        (f"{BOX} 0.9\n", {"class_names": {}}, ":1: nothing says which class 1 is"),
        (f"{BOX} 0.9\n", {"camera": None}, ": .*give --images, or --image-size"),
        (f"{POSE} 0.9\n", {"keypoints": (17, 3)}, ":1: .*51 values of keypoints"),
    ],
)
def test_no_number_is_guessed(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=rf"a\.txt{cause}"):
        read(write(tmp_path / "a.txt", text), **options)


@pytest.mark.parametrize(
    ("stem", "moving", "fps", "stamps"),
    [
        ("clip_{}", False, None, [0.9, 1.0, 1.2]),
        ("photo_{}", True, None, [None] * 3),
        ("IMG_{:04d}", False, None, [None] * 3),
        ("{:06d}", True, 2, [4.5, 5, 6]),
    ],
)
def test_which_files_are_a_videos_frames(tmp_path, stem, moving, fps, stamps):
    for place, number in enumerate((9, 10, 12)):
        row = f"1 {0.2 + 0.3 * place * moving} 0.5 0.2 0.4 0.9"
        write(tmp_path / f"{stem.format(number)}.txt", row)
    [recording] = read(tmp_path, fps=fps)
    assert [frame.stamp for frame in recording.frames] == stamps


@pytest.fixture
def dataset(tmp_path):
    """Image `a` has a box and a label, `b` only a label, and `c` only a box. `d` has neither."""
    need("cv2")
    for grey, stem in enumerate("abcd"):
        write_image(tmp_path / f"set/images/val/{stem}.png", 200 + grey, 100, grey)
    write_image(tmp_path / "set/images/train/e.png", 50, 50)
    for name in ("val/a", "val/b", "train/e"):
        write(tmp_path / f"set/labels/{name}.txt", BOX)
    for stem in "ac":
        write(tmp_path / f"runs/predict/labels/{stem}.txt", f"{BOX} 0.9")
    write(tmp_path / "set/data.yaml", "train: images/train\nval: images/val\nnames: [bus, car]\n")
    return tmp_path


@pytest.mark.parametrize("found", ["runs/predict", "runs/predict/labels"])
@pytest.mark.parametrize("labels", ["set", "set/data.yaml", "set/labels", "set/labels/val"])
def test_a_split_is_scored_whole_with_its_own_images_and_names(dataset, found, labels):
    [recording] = read_recordings(dataset / found, dataset / labels)
    assert recording.frame_names == list("abcd")
    assert [frame.detections.classes for frame in recording.frames] == [("car",), (), ("car",), ()]
    assert [truth.classes for truth in recording.labels] == [("car",), ("car",), (), ()]
    assert [frame.camera.width for frame in recording.frames] == [200, 201, 202, 203]
    assert recording.images(2)[0, 0, 0] == 2


def test_the_detectors_numbers_need_not_be_those_of_the_labels(dataset):
    found = write(dataset / "runs/predict/labels/a.txt", "2 0.5 0.5 0.2 0.4 0.9")
    [recording] = read(found, dataset / "set", class_names={2: "car"})
    assert recording.frames[0].detections.classes == recording.labels[0].classes == ("car",)
    assert len(recording.frames) == 1


def test_a_data_yaml_gives_predictions_their_images(dataset):
    stated = ReadOptions(class_names=dataset / "set/data.yaml")
    [recording] = read_recordings(dataset / "runs/predict", None, stated)
    assert [recording.images(index)[0, 0, 0] for index in (0, 1)] == [0, 2]


def test_a_runs_painted_copies_give_a_size_but_no_pixels(dataset):
    for stem in "ac":
        write_image(dataset / f"runs/predict/{stem}.jpg", 64, 48)
    [recording] = read(dataset / "runs/predict", camera=None)
    assert (recording.frames[0].camera, recording.images) == (Camera(64, 48), None)


def test_predictions_of_other_images_or_of_either_split_are_refused(dataset):
    stray = write(dataset / "runs/predict/labels/z.txt", f"{BOX} 0.9")
    with pytest.raises(InputError, match=r"no label file or image named like .*z\.txt"):
        read_recordings(dataset / "runs/predict", dataset / "set")
    stray.unlink()
    write(dataset / "set/labels/train/a.txt", BOX)
    with pytest.raises(InputError, match="train and val use the same file names"):
        read_recordings(dataset / "runs/predict", dataset / "set")


def test_two_runs_on_one_split_are_refused(dataset):
    write(dataset / "runs/predict2/labels/b.txt", f"{BOX} 0.9")
    with pytest.raises(InputError, match="both hold predictions on"):
        read_recordings(dataset / "runs", dataset / "set")


@pytest.mark.parametrize("source", ["set", "set/data.yaml"])
def test_a_data_set_of_predictions_keeps_its_folders(capsys, dataset, source):
    for file in (dataset / "set").rglob("*.txt"):
        write(file, f"{BOX} 0.9")
    succeed(capsys, "verify", dataset / source, "-o", dataset / "out")
    written = {str(path.relative_to(dataset / "out")) for path in (dataset / "out").rglob("*.*")}
    assert written == {"data.yaml", "labels/train/e.txt", "labels/val/a.txt", "labels/val/b.txt"}


@pytest.mark.parametrize("label", [BOX, DIAMOND, POSE])
def test_an_output_never_replaces_labels(capsys, tmp_path, label):
    found = write(tmp_path / "found/a.txt", f"{BOX} 0.9").parent
    labels = write(tmp_path / "truth/a.txt", label).parent
    before = snapshot(tmp_path)
    assert "holds YOLO labels" in refuse(capsys, "verify", found, "-o", labels, *WORDS)
    assert snapshot(tmp_path) == before

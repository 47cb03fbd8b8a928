import itertools
import json

import pytest

from ctx_verifier import Camera, InputError
from ctx_verifier.evaluation.evaluate import evaluate
from ctx_verifier.formats.sources import ReadOptions, open_files, read_recordings
from support.kitti_files import write
from support.needs import need
from support.random_images import random_images
from support.verdicts import verdict_on

BOX = {"image_id": 9, "category_id": 3, "bbox": [10, 20, 30, 40]}
INSTANCES = {
    "images": [
        {"id": 9, "file_name": "nine.jpg", "width": 640, "height": 480},
        {"id": 2, "file_name": "two.jpg"},
    ],
    "categories": [{"id": 3, "name": "traffic light"}],
    "annotations": [BOX, {**BOX, "image_id": 2, "iscrowd": 1}],
}


@pytest.fixture
def instances(tmp_path):
    return write(tmp_path / "instances.json", json.dumps(INSTANCES))


def results(tmp_path, *entries):
    return write(tmp_path / "results.json", "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]")


@pytest.mark.parametrize("image", [9, 9.0, "9"])
def test_reads_every_labelled_image(tmp_path, instances, image):
    path = results(tmp_path, {**BOX, "image_id": image, "score": 0.5})
    [recording] = read_recordings(path, instances)
    missed, found = recording.frames
    assert recording.frame_names == ["two.jpg", "nine.jpg"]
    assert (missed.camera, found.camera, found.stamp) == (None, Camera(640, 480), None)
    assert found.detections.boxes.tolist() == [[10, 20, 40, 60]]
    assert found.detections.classes == ("traffic light",)
    assert [labels.crowd.tolist() for labels in recording.labels] == [[True], [False]]


def test_a_category_id_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match="--image-info"):
        read_recordings(results(tmp_path, {**BOX, "score": 0.5}))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (BOX, 'has no "score"'),
        (7, 'has no "bbox"'),
        ({**BOX, "score": "high"}, '"score" must be a finite number'),
        ({**BOX, "score": float("nan")}, '"score" must be a finite number'),
        ({**BOX, "score": 1, "bbox": [1, 2, 3]}, '"bbox" must be four'),
        ({**BOX, "score": 1, "image_id": 5}, "image 5 is not among the images"),
        ({**BOX, "score": 1, "image_id": [5]}, '"image_id" must be'),
        ({**BOX, "score": 1, "category_id": 0}, "category 0 is not among the categories"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, instances, entry, cause):
    with pytest.raises(InputError, match=rf"results\.json:3: entry 2: {cause}"):
        read_recordings(results(tmp_path, {**BOX, "score": 1}, entry), instances)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[\n{", "2: not valid JSON"), ("[" * 100_000, "JSON"), (json.dumps(INSTANCES), "labels")],
    ids=["cut-short", "deep", "instances"],
)
def test_a_bad_file_is_named(tmp_path, instances, text, cause):
    with pytest.raises(InputError, match=rf"a\.json:.*{cause}"):
        read_recordings(write(tmp_path / "a.json", text), instances)


@pytest.mark.parametrize("name", [None, " "])
def test_a_category_needs_a_name(tmp_path, instances, name):
    write(instances, json.dumps({**INSTANCES, "categories": [{"id": 3, "name": name}]}))
    with pytest.raises(InputError, match="category 3 has an empty name"):
        read_recordings(results(tmp_path, {**BOX, "score": 1}), instances)


def rewritten(path, instances, **answer):
    files = open_files(path, None, ReadOptions(image_info=instances))
    return files.rewritten([[verdict_on(files.recordings[0].frames[0].detections, **answer)]])[path]


@pytest.mark.parametrize("keep", list(itertools.product([False, True], repeat=3)))
def test_rewriting_keeps_every_other_byte(tmp_path, instances, keep):
    entry = '{"score" : %s, "note":"é ], ", "image_id":9,"category_id":3,"bbox":[1.50,2,3e1,4]}'

    def text(scores):
        return " [\r\n " + " ,\r\n ".join(entry % score for score in scores) + "\r\n]\r\n"

    path = write(tmp_path / "a.json", text(["0.50", "6E-1", "1"]))
    output = rewritten(path, instances, scores=[0.5, 1e-20, 0.125], keep=keep)
    assert output == text(itertools.compress(["0.50", "1e-20", "0.125"], keep))


def test_a_nested_score_is_left_alone(tmp_path, instances):
    entry = {"parts": {"score": 0.5}, **BOX, "score": 0.5}
    output = rewritten(results(tmp_path, entry), instances, scores=[0.75])
    assert json.loads(output) == [{**entry, "score": 0.75}]


def test_the_coco_protocol_equals_pycocotools_on_the_same_files(tmp_path):
    need("pycocotools")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    ids, found, truth = {"Car": 1, "Pedestrian": 4, "Van": 7}, [], []
    images = random_images(0)
    for image, (detections, labels) in enumerate(images):
        sides = (
            (found, detections, "score", detections.scores),
            (truth, labels, "iscrowd", labels.crowd),
        )
        for entries, boxes, key, values in sides:
            for name, box, value in zip(boxes.classes, boxes.boxes, values.tolist(), strict=True):
                if name in ids:
                    where = {"image_id": image, "bbox": [*box[:2], *(box[2:] - box[:2])]}
                    entries.append({**where, "category_id": ids[name], key: value})
    content = {
        "info": {},
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [{**entry, "id": n, "area": 1} for n, entry in enumerate(truth, start=1)],
    }
    paths = results(tmp_path, *found), write(tmp_path / "truth.json", json.dumps(content))
    reference = COCO(str(paths[1]))
    scorer = COCOeval(reference, reference.loadRes(str(paths[0])), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    mean = evaluate(read_recordings(*paths), protocol="coco", every_class=True).mean("raw")
    assert list(mean.values()) == pytest.approx(100 * scorer.stats[:3])


def stills(tmp_path, ids, change=lambda number: {}, listed=None, annotated=None, size=True):
    """Image n is the file 000n.jpg with the n-th id, and has one box in a place of its own."""
    boxes = {n: [130 + n * 97 % 440, 100 + n * 53 % 330, 60, 45] for n in range(1, len(ids) + 1)}
    shape = {"width": 640, "height": 480} if size else {}
    entries = {n: {"image_id": ids[n - 1], "category_id": 1, "bbox": boxes[n]} for n in boxes}
    content = {
        "categories": [{"id": 1, "name": "car"}],
        "images": [
            {"id": ids[n - 1], "file_name": f"val/{n:04}.jpg", **shape} for n in listed or boxes
        ],
        "annotations": [entries[n] for n in annotated or listed or boxes],
    }
    found = results(tmp_path, *({**entries[n], "score": 0.9, **change(n)} for n in boxes))
    return found, write(tmp_path / "labels.json", json.dumps(content))


SHUFFLED = [1 + 7 * n % 40 for n in range(40)]


@pytest.mark.parametrize("ids", [SHUFFLED, range(40), range(100, 140)])
@pytest.mark.parametrize(
    "change",
    [
        lambda n: {},
        lambda n: {"file_name": "renamed.jpg"},
        lambda n: {"image_id": n},
        lambda n: {"image_id": f"{n:04}"},
        lambda n: {"image_id": f"{n:04}.jpg"},
        lambda n: {"image_id": n, "file_name": f"{n:04}.jpg"},
        lambda n: {"image_id": 1, "file_name": f"C:\\data\\{n:04}.png"},
    ],
    ids=["id", "other-names", "number", "stem", "name", "file-name", "path"],
)
def test_results_find_their_image_by_id_or_by_file_name(tmp_path, ids, change):
    assert evaluate(read_recordings(*stills(tmp_path, ids, change))).raw["car"]["ap"] == 100


def test_a_file_name_that_is_missing_or_ambiguous_is_refused(tmp_path, instances):
    named = {**BOX, "score": 1, "file_name": "nine.jpg"}
    with pytest.raises(InputError, match=r"entry 2: no image of .* is named ten\.jpg"):
        read_recordings(results(tmp_path, named, {**named, "file_name": "ten.jpg"}), instances)
    twins = [{"id": 9, "file_name": "a/nine.jpg"}, {"id": 2, "file_name": "b/nine.jpg"}]
    write(instances, json.dumps({**INSTANCES, "images": twins}))
    [recording] = read_recordings(results(tmp_path, named), instances)
    assert [len(frame.detections) for frame in recording.frames] == [0, 1]
    with pytest.raises(InputError, match="entry 1: several images"):
        read_recordings(results(tmp_path, {**named, "image_id": 5}), instances)


def test_shifted_image_ids_are_refused(tmp_path):
    ids = range(100, 160)
    with pytest.raises(InputError, match=r"image 160 is not .* run from 100 to 159"):
        read_recordings(*stills(tmp_path, ids, lambda n: {"image_id": 100 + n}))
    with pytest.raises(InputError, match="fit the boxes 1 image later"):
        read_recordings(*stills(tmp_path, ids, lambda n: {"image_id": 100 + n % 60}))


def relaid(path, layout, key=None):
    content = json.loads(path.read_text())
    for entry in content[key] if key else content:
        x, y, w, h = entry["bbox"]
        entry["bbox"] = {"corners": [x, y, x + w, y + h], "centres": [x + w / 2, y + h / 2, w, h]}[
            layout
        ]
    return write(path, json.dumps(content))


@pytest.mark.parametrize(("count", "size"), [(5, True), (40, True), (40, False)])
def test_corners_are_refused_in_either_file(tmp_path, count, size):
    found, labels = stills(tmp_path, range(count), size=size)
    with pytest.raises(InputError, match=r"results\.json: .* corners"):
        read_recordings(relaid(found, "corners"), None, ReadOptions(image_info=labels))
    found, labels = stills(tmp_path, range(count), size=size)
    with pytest.raises(InputError, match=r"labels\.json: .* corners"):
        read_recordings(found, relaid(labels, "corners", "annotations"))


@pytest.mark.parametrize("box", [[30, 30, 630, 460], [20, 20, 700, 500], [500, 300, 130, 170]])
def test_large_boxes_and_those_at_the_edge_are_ordinary_until_given_by_their_centre(tmp_path, box):
    found, labels = stills(tmp_path, range(40), lambda n: {"bbox": box})
    options = ReadOptions(image_info=labels)
    assert len(read_recordings(found, None, options)[0].frames) == 40
    if box[0] + box[2] < 640:
        with pytest.raises(InputError, match="centres"):
            read_recordings(relaid(found, "centres"), None, options)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("how", ["listed", "annotated"])
def test_labels_on_every_fourth_image(tmp_path, caplog, how, by_name):
    def change(n):
        return {"file_name": f"{n:04}.jpg"} if by_name else {}

    paths = stills(tmp_path, range(100, 140), change, **{how: range(1, 41, 4)})
    [recording] = read_recordings(*paths)
    assert (len(recording.frames), len(recording.labelled)) == (40, 10)
    assert evaluate([recording]).raw["car"]["false_boxes"] == 0
    assert "labels only 10 of 40 frames" in caplog.text

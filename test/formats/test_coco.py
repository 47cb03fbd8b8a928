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

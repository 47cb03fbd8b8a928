"""MOTChallenge's files, read and rewritten."""

import json
import sys

import pytest

from ctx_verifier import Camera, InputError
from ctx_verifier.evaluation.matching import FALSE, IGNORED, TRUE, counted, match
from ctx_verifier.formats.sources import ReadOptions, open_files, read_recordings
from support.commands import refuse, snapshot, succeed
from support.kitti_files import write
from support.needs import need
from support.text_files import kitti_rows, mot_row, seqinfo, write_image
from support.verdicts import verdict_on

DET = (
    "1,-1,101,51,40,100,0.9,-1,-1,-1\n"
    "1,-1,301,51,40,100,0.4,-1,-1,-1\n"
    "3,-1,103,51,40,100,0.8,-1,-1,-1\n"
)
GT = "1,5,101,51,40,100,1,1,1\n2,5,102,51,40,100,1,1,1\n3,5,103,51,40,100,1,1,1\n"
CAMERA = ["--image-size", "1920x1080", "--fps", 30]


def sequence(folder, det=DET, **info):
    write(folder / "det/det.txt", det)
    write(folder / "gt/gt.txt", GT)
    write(folder / "seqinfo.ini", seqinfo(**info))
    return folder


def contents(*paths, **options):
    [recording] = read_recordings(*paths, options=ReadOptions(**options))
    found = [frame.detections for frame in recording.frames]
    return [(each.boxes.tolist(), each.scores.tolist(), each.classes) for each in found]


@pytest.fixture
def crowd(data, tmp_path):
    """The start of a real MOT17 sequence, in KITTI's format and in its own."""
    for folder, kitti, mot in [("detections/yolox", "found", "det"), ("label_02", "labels", "gt")]:
        source = data / "mot17" / folder / "0002.txt"
        lines = source.read_text().splitlines(keepends=True)
        write(tmp_path / f"{kitti}.txt", *(line for line in lines if int(line.split()[0]) < 60))
        rows = (mot_row(*row) for row in kitti_rows(source, 60))
        write(tmp_path / f"train/MOT17-02/{mot}/{mot}.txt", *rows)
    write(tmp_path / "train/MOT17-02/seqinfo.ini", seqinfo())
    return tmp_path


def test_real_boxes_get_the_verdicts_that_they_get_in_kittis_format(capsys, crowd):
    budget = ["--max-recall-loss", 0.1]
    succeed(capsys, "verify", crowd / "found.txt", "-o", crowd / "out.txt", *CAMERA, *budget)
    assert not succeed(capsys, "verify", crowd / "train", "-o", crowd / "out", *budget).err
    expected = [mot_row(*row).split(",") for row in kitti_rows(crowd / "out.txt")]
    lines = (crowd / "out/MOT17-02/det/det.txt").read_text().splitlines(keepends=True)
    rows = [line.split(",") for line in lines]
    assert len(rows) < len(list(kitti_rows(crowd / "found.txt")))
    assert [float(row.pop(6)) for row in rows] == pytest.approx([float(r.pop(6)) for r in expected])
    assert rows == expected
    assert (crowd / "out/MOT17-02/seqinfo.ini").read_text() == seqinfo()


def test_real_labels_give_the_figures_that_they_give_in_kittis_format(capsys, crowd):
    def figures(*words):
        return json.loads(succeed(capsys, "evaluate", *words, "--json").out)["classes"]

    expected = figures(crowd / "found.txt", crowd / "labels.txt", *CAMERA)["Pedestrian"]["raw"]
    assert figures(crowd / "train", crowd / "train") == {"Pedestrian": {"raw": expected}}


def test_a_bag_of_a_sequence_meets_its_labels(capsys, crowd):
    need("rosbags", "mcap")
    folder = crowd / "train/MOT17-02"
    succeed(capsys, "bag", folder, "-o", crowd / "bag")
    [bag], [files] = read_recordings(crowd / "bag", folder), read_recordings(folder, folder)
    assert bag.frames[1].stamp - bag.frames[0].stamp == pytest.approx(1 / 30)
    for recording in (bag, files):
        assert len(recording.frames) == 60
    assert [len(f.detections) for f in bag.frames] == [len(f.detections) for f in files.frames]
    assert [each.boxes.tolist() for each in bag.labels] == [e.boxes.tolist() for e in files.labels]


@pytest.mark.parametrize(
    ("detections", "labels"),
    [
        ("train", "train"),
        ("train/walk", "train/walk"),
        ("train/walk/det", "train/walk/gt"),
        ("train/walk/det/det.txt", "train/walk/gt/gt.txt"),
        ("tracker", "train"),
        ("tracker/walk.txt", "train/walk"),
    ],
)
def test_every_layout_gives_the_same_sequence(tmp_path, detections, labels):
    sequence(tmp_path / "train/walk", width=640, height=480, fps=25)
    write(tmp_path / "tracker/walk.txt", DET)
    [recording] = read_recordings(tmp_path / detections, tmp_path / labels)
    assert (recording.name, recording.frame_names) == ("walk", ["1", "2", "3"])
    assert [frame.stamp for frame in recording.frames] == pytest.approx([0.04, 0.08, 0.12])
    assert {frame.camera for frame in recording.frames} == {Camera(640, 480)}
    assert recording.frames[0].detections.boxes[0].tolist() == [100, 50, 140, 150]
    assert recording.labels[1].boxes.tolist() == [[101, 50, 141, 150]]
    assert recording.labels[1].tracks.tolist() == [5]


def test_options_override_seqinfo_and_a_lone_file_assumes_no_camera(tmp_path, caplog):
    stated = ReadOptions(camera=Camera(800, 600), fps=2)
    frame = read_recordings(sequence(tmp_path / "walk"), None, stated)[0].frames[0]
    assert (frame.camera, frame.stamp, caplog.text) == (Camera(800, 600), 0.5, "")
    assert read_recordings(write(tmp_path / "det.txt", DET))[0].frames[0].camera is None
    assert "--fps" in caplog.text


@pytest.mark.parametrize("images", [None, "train", "train/walk", "train/walk/img1"])
def test_frame_n_has_image_n(tmp_path, images):
    need("cv2")
    for number in (1, 2, 3):
        write_image(tmp_path / f"train/walk/img1/{number:06d}.png", 400, 200, grey=number)
    path = write(tmp_path / ("walk.txt" if images else "train/walk/det/det.txt"), DET)
    [recording] = read_recordings(path, None, ReadOptions(images=images and tmp_path / images))
    assert [frame.image[0, 0, 0] for frame in recording.frames_with_images()] == [1, 3]
    assert recording.frames[0].camera == Camera(400, 200)


def test_without_opencv_a_sequences_own_images_give_only_their_size(tmp_path, monkeypatch, caplog):
    need("cv2")
    write_image(tmp_path / "img1/000001.png", 400, 200)
    write(tmp_path / "det/det.txt", DET)
    monkeypatch.setitem(sys.modules, "cv2", None)
    [recording] = read_recordings(tmp_path)
    assert [frame.camera for frame in recording.frames] == [Camera(400, 200)] * 2
    assert recording.images is None
    assert "without OpenCV" in caplog.text


@pytest.mark.parametrize(
    ("ending", "counts", "driving", "voc"),
    [
        ("1,1,1", True, TRUE, TRUE),
        ("1,1,-1", True, TRUE, TRUE),
        ("1,1,0.1", False, IGNORED, TRUE),
        ("0,1,1", False, IGNORED, IGNORED),
        *((f"0,{distractor},1", False, IGNORED, IGNORED) for distractor in (2, 7, 8, 12)),
        ("1,7,1", False, IGNORED, IGNORED),
        ("0,3,1", False, IGNORED, FALSE),
        ("0,9,1", False, FALSE, FALSE),
        ("0,13,1", False, IGNORED, FALSE),
        ("1,3.1,16.3,0.4", True, TRUE, TRUE),  # MOT15's world coordinates
        ("0,-1,-1,-1", False, IGNORED, IGNORED),
    ],
)
def test_what_a_box_on_each_kind_of_label_is(tmp_path, ending, counts, driving, voc):
    labels = write(tmp_path / "gt.txt", f"1,1,101,51,40,100,{ending}\n")
    [recording] = open_files(write(tmp_path / "det.txt", DET), labels, ReadOptions()).recordings
    found, truth = recording.frames[0].detections, recording.labels[0]
    assert counted(truth, "driving").any() == counts
    assert [match(found, truth, rules).outcomes[0] for rules in ("driving", "voc")] == [
        driving,
        voc,
    ]


def test_class_numbers_are_never_guessed(tmp_path):
    found = write(tmp_path / "a.txt", "1,1,101,51,40,100,0.9,0,-1\n1,2,301,51,40,100,0.8,2,-1\n")
    with pytest.raises(InputError, match=r"a\.txt:2: column 8 holds class numbers"):
        read_recordings(found)
    names = {0: "person", 1: "bicycle", 2: "car"}
    assert contents(found, class_names=names)[0][2] == ("person", "car")
    assert contents(write(tmp_path / "b.txt", DET), class_names={0: "car"})[1][2] == ("car",)
    labels = write(tmp_path / "gt/gt.txt", "1,1,101,51,40,100,1,2,1\n")
    write(tmp_path / "gt/labels.txt", "car\nperson\n")
    [truth] = read_recordings(found, labels, ReadOptions(class_names=names))[0].labels
    assert (truth.classes, truth.crowd.tolist()) == (("person",), [False])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DET.replace("\n", "\r\n"),
        DET.replace(",", ", "),
        DET.replace(",", " "),
        DET.replace(",", ";"),
        DET.replace("0.9", '"0.9"'),
        DET.replace(",", "\t"),
        DET.replace("\n", ",\n") + ",,,,,,,,,\n",
        DET.replace(",-1,-1,-1", ""),
        "\n" + DET.replace("1,-1,101", "1.000e+00,-1.0,101"),
    ],
)
def test_files_as_tools_write_them(tmp_path, text):
    assert contents(write(tmp_path / "a.txt", text)) == contents(write(tmp_path / "b.txt", DET))


@pytest.mark.parametrize("gap", [",", " , ", "\t", ";"])
def test_rewriting_changes_only_scores_and_pruned_rows(tmp_path, gap):
    late = gap.join([" 2", "-1", "0.5", "0.5", "40", "100.0", "{}", "0.5", "0.5", "0.5 \r\n"])
    rows = [late.format("0.5"), "\r\n", *DET.splitlines(keepends=True)[:2]]
    path = write(tmp_path / "a.txt", *rows)
    files = open_files(path, None, ReadOptions())
    first, second = (frame.detections for frame in files.recordings[0].frames)
    verdicts = [verdict_on(first, keep=[False, True]), verdict_on(second, scores=[-1.25])]
    assert files.rewritten([verdicts]) == {path: late.format("-1.25") + rows[1] + rows[3]}


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        ("det/det.txt", "3,-1,1,1,5,5", "has 7 to 10 columns.*this line has 6"),
        ("det/det.txt", "3,-1,1,1,5,5,0.", "has 7 columns, and the lines before it 10"),
        ("det/det.txt", "3,-1,1,1,5,5,0,5,-1,-1,-1", "this line has 11"),
        ("det/det.txt", "3,-1,1,1,,5,1,-1,-1,-1", "width must be a finite number, not ''"),
        ("det/det.txt", "3,-1,1,1,5,5,nan,-1,-1,-1", "score must be a finite number"),
        ("det/det.txt", "0,-1,1,1,5,5,1,-1,-1,-1", "the frame must be a whole number from 1"),
        ("det/det.txt", "1001,-1,1,1,5,5,1,-1,-1,-1", "1,000, the seqLength"),
        ("gt/gt.txt", "3,1,1,1,-5,5,1,1,1", "negative width"),
        ("gt/gt.txt", "3,1,1,1,5,5,1,14,1", "class 14 is not among MOT16's"),
        ("gt/gt.txt", "3,1,1,1,5,5,0.7,1,1", "are these detections"),
        ("gt/gt.txt", "3,1,1,1,5,5,1,1,80", "visibility is a fraction"),
    ],
)
def test_a_bad_row_is_named(tmp_path, name, row, cause):
    path = sequence(tmp_path) / name
    write(path, path.read_text(), row)
    with pytest.raises(InputError, match=rf"{name}:4: .*{cause}"):
        read_recordings(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GT, ":1: .*are these labels"),
        ("frame,id,x,y,w,h,conf,x,y,z\n" + DET, ":1: .*remove the header"),
        ("".join(f"{n},-1,500,300,540,400,0.5\n" for n in range(1, 40)), ":1: .*corners"),
    ],
)
def test_files_of_something_else_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_recordings(write(tmp_path / "a.txt", text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (seqinfo(fps="29,97"), ":4: frameRate must be a number above 0, not '29,97'"),
        (seqinfo(width=0), ":6: imWidth must be a whole number"),
        (seqinfo() + "imWidth=5\n", ":9: expected"),
        (seqinfo().replace("[Sequence]\n", ""), ":1: expected"),
    ],
)
def test_a_bad_seqinfo_is_named(tmp_path, text, message):
    write(sequence(tmp_path) / "seqinfo.ini", text)
    with pytest.raises(InputError, match=f"seqinfo.ini{message}"):
        read_recordings(tmp_path)


def test_dpms_margins_are_picked_out_and_stay_margins(capsys, tmp_path):
    margins = "".join(f"{n},-1,101,51,40,100,{2.3 - 0.9 * (n % 4):.1f}\n" for n in range(1, 20))
    sequence(tmp_path / "train/02-DPM", margins)
    sequence(tmp_path / "train/02-SDP")
    words = ["verify", tmp_path / "train", "-o"]
    assert "--sequences '*-DPM'" in succeed(capsys, *words, tmp_path / "all").err
    chosen = ["--sequences", "*-DPM", "--score-scale", "margin"]
    assert not succeed(capsys, *words, tmp_path / "dpm", *chosen).err
    before, after = contents(tmp_path / "train/02-DPM"), contents(tmp_path / "dpm")
    assert after != before
    assert max(scores for _, scores, _ in after) > [1]


@pytest.mark.parametrize("output", ["walk", "walk/det/det.txt", "walk/gt/gt.txt", "truth.txt"])
def test_an_output_never_replaces_a_sequences_files(capsys, tmp_path, output):
    source = sequence(tmp_path / "walk") / ("det/det.txt" if output != "walk" else "")
    write(tmp_path / "truth.txt", GT)
    before = snapshot(tmp_path)
    assert "overwrite" in refuse(capsys, "verify", source, "-o", tmp_path / output)
    assert snapshot(tmp_path) == before

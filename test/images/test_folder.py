"""Frames from files find their own image and its size, and never another frame's."""

import json
import pickle
import struct

import numpy as np
import pytest

from support.needs import need

need("cv2")
import cv2

from ctx_verifier import Camera, InputError
from ctx_verifier.formats.read_options import ReadOptions
from ctx_verifier.formats.sources import read_recordings
from ctx_verifier.images.ahead import read_ahead
from ctx_verifier.images.decode import read_image
from ctx_verifier.images.files import image_size
from ctx_verifier.images.folder import ImageFolder
from support.kitti_files import object_row, tracking_row, write

SIZE = Camera(64, 48)
ROW = {"box": (10, 10, 30, 30), "score": 0.5}


def picture(path, grey=0, size=SIZE, flags=()):
    cv2.imwrite(str(write(path)), np.full((size.height, size.width, 3), grey, np.uint8), flags)
    return path


def turned(path, orientation=6, order=">"):
    """A JPEG of SIZE with an EXIF orientation; 6 is a quarter turn."""
    tiff = {">": b"MM", "<": b"II"}[order]
    tiff += struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    exif = b"\xff\xe1" + struct.pack(">H", 8 + len(tiff)) + b"Exif\0\0" + tiff
    plain = picture(path).read_bytes()
    path.write_bytes(plain[:2] + exif + plain[2:])
    return path


def greys(recording):
    """What each frame's image shows, as another process would read it."""
    images = pickle.loads(pickle.dumps(recording.images))
    found = (images(index) if images else None for index in range(len(recording.frames)))
    return [None if image is None else image[0, 0, 0] for image in found]


def sequences(root, images, names=("0000",), frames=range(3), **options):
    for name in names:
        write(root / f"found/{name}.txt", *(tracking_row(number, **ROW) for number in frames))
    return read_recordings(root / "found", None, ReadOptions(images=root / images, **options))


def coco(root, images, results=None, labelled=False):
    """`images` are the entries of the instances file. Each image of `results` gets a box."""
    box = {"category_id": 1, "bbox": [5, 5, 20, 20]}
    results = results or [{"image_id": image["id"]} for image in images]
    found = write(
        root / "found.json", json.dumps([box | each | {"score": 0.5} for each in results])
    )
    objects = [box | {"image_id": image["id"]} for image in images]
    content = {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": objects}
    info = write(root / "instances.json", json.dumps(content))
    options = ReadOptions(image_info=info, images=root / "images")
    return read_recordings(found, info if labelled else None, options)[0]


def test_each_sequence_has_its_own_images_and_size(tmp_path):
    for number in range(3):
        picture(tmp_path / f"images/0000/{number:06d}.png", number)
        picture(tmp_path / f"images/0001/{number}.PNG", 10 + number, Camera(1300, 40))
    first, second = sequences(tmp_path, "images", ["0000", "0001"])
    assert (greys(first), greys(second)) == ([0, 1, 2], [10, 11, 12])
    assert {frame.camera for frame in first.frames} == {SIZE}
    assert {frame.camera for frame in second.frames} == {Camera(1300, 40)}
    [stated, _] = sequences(tmp_path, "images", camera=Camera(100, 100))
    assert {frame.camera for frame in stated.frames} == {Camera(100, 100)}


def test_missing_and_damaged_images_get_one_warning_and_keep_the_size(tmp_path, caplog):
    paths = [picture(tmp_path / f"images/{number}.png", number) for number in range(5)]
    paths[0].write_bytes(b"")
    paths[2].unlink()
    paths[3].write_bytes(paths[3].read_bytes()[:60])
    [recording] = sequences(tmp_path, "images", frames=range(5))
    assert greys(recording) == [None, 1, None, None, 4]
    assert {frame.camera for frame in recording.frames} == {SIZE}
    [warning] = caplog.messages
    assert "3 of 5 frames" in warning


def test_an_image_that_goes_after_reading_costs_only_itself(tmp_path):
    paths = [picture(tmp_path / f"images/{number}.png", number) for number in range(3)]
    [recording] = sequences(tmp_path, "images")
    paths[1].unlink()
    assert greys(recording) == [0, None, 2]


def test_a_folder_named_for_one_sequence_serves_only_that_one(tmp_path):
    for number in range(3):
        picture(tmp_path / f"0001/{number}.png", 7)
    first, second = sequences(tmp_path, "0001", ["0000", "0001"])
    assert (first.images, greys(second)) == (None, [7] * 3)


@pytest.mark.parametrize(
    ("files", "names", "frames", "message"),
    [
        ("flat/0 flat/1 flat/2", ["0000", "0001"], range(3), "a subfolder each"),
        ("flat/7 flat/8", ["0000"], range(3), "no readable image of any frame"),
        ("0001/0 0001/1 0001/2", ["0000"], range(3), "a sequence other than 0000"),
        ("yard/0 road/0", ["road"], range(3), "a sequence other than road"),
        ("flat/1 flat/2 flat/3", ["0000"], range(3), "count from 1"),
        ("flat/0 flat/1 flat/2", ["0000"], range(1, 4), "count from 0"),
    ],
)
def test_the_images_of_other_frames_are_refused(tmp_path, files, names, frames, message):
    for file in files.split():
        picture(tmp_path / f"{file}.png")
    with pytest.raises(InputError, match=message):
        sequences(tmp_path, files.split("/")[0], names, frames)


def test_object_stills_each_have_their_size(tmp_path):
    sizes = {"000003": SIZE, "000007": Camera(80, 60)}
    for name, size in sizes.items():
        write(tmp_path / f"found/{name}.txt", object_row(**ROW))
        picture(tmp_path / f"images/{name}.png", int(name), size)
    [stills] = read_recordings(tmp_path / "found", None, ReadOptions(images=tmp_path / "images"))
    assert greys(stills) == [3, 7]
    assert [frame.camera for frame in stills.frames] == list(sizes.values())


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("0000000003.JPG", "3"),
        ("a.b.jpg", "a.b.jpg"),
        ("cat.png", "cat.jpg"),
        ("val/cat.jpg", "val/cat.jpg"),
        ("val/cat.jpg", "D:\\data\\val\\cat.jpg"),
        ("cat.jpg", "/data/val/cat.jpg"),
    ],
)
def test_a_still_is_found_by_number_or_name(tmp_path, file, name):
    path = write(tmp_path / file)
    assert ImageFolder(tmp_path).of_stills([name]) == [path]


def test_a_name_finds_its_own_file_or_none(tmp_path):
    outside = write(tmp_path / "private.jpg")
    files = [write(tmp_path / "images" / name) for name in ("a.png", "a.jpg", "1.jpg", "b.jpg")]
    write(tmp_path / "images/val/other.jpg")
    find = ImageFolder(tmp_path / "images").of_stills
    assert find(["a.png", "a.jpg"]) == files[:2]
    assert not any(find(["left/1.jpg", "right/1.jpg", "val/b.jpg", "../private.jpg", str(outside)]))


def test_coco_sizes_are_those_stated_or_else_real_whatever_exif_says(tmp_path):
    upright = Camera(SIZE.height, SIZE.width)
    images = [{"id": 0}, {"id": 1} | vars(upright), {"id": 2} | vars(SIZE)]
    for image in images:
        turned(tmp_path / f"images/{image['id']}.jpg")
    frames = list(coco(tmp_path, images).frames_with_images())
    assert [frame.camera for frame in frames] == [upright, upright, SIZE]
    assert [Camera(*frame.image.shape[1::-1]) for frame in frames] == [upright, upright, SIZE]


@pytest.mark.parametrize("offset", [0, 1])
def test_an_id_between_key_frames_names_a_file_only_if_the_listed_ids_do(tmp_path, offset):
    for number in range(13):
        picture(tmp_path / f"images/{number}.png", number)
    images = [{"id": n + offset, "file_name": f"{n}.png"} | vars(SIZE) for n in range(0, 13, 3)]
    results = [{"image_id": number + offset} for number in range(13)]
    expected = [None if offset and number % 3 else number for number in range(13)]
    assert greys(coco(tmp_path, images, results, labelled=True)) == expected


def test_a_header_gives_the_size_that_decoding_does(tmp_path, data):
    paths = [picture(tmp_path / f"plain.{suffix}") for suffix in ("png", "jpg", "bmp", "tif")]
    paths += [picture(tmp_path / "progressive.jpg", flags=(cv2.IMWRITE_JPEG_PROGRESSIVE, 1))]
    paths += [turned(tmp_path / f"{n}{ord(o)}.jpg", n, o) for n in range(1, 9) for o in "<>"]
    paths += [data / "kitti-tracking/image_02/0000/000000.jpg"]
    for path in paths:
        assert image_size(path) == Camera(*read_image(path).shape[1::-1])


@pytest.mark.parametrize(
    "content",
    [b"", b"text, not a picture", b"\xff\xd8\xff\xd9", b"\xff\xd8\xff\xe0\0\0junk\xff\xd9"],
)
def test_what_is_no_image_has_no_size(tmp_path, content):
    (tmp_path / "a.jpg").write_bytes(content)
    assert image_size(tmp_path / "a.jpg") is None


def test_reading_ahead_keeps_order_and_errors_and_stays_close():
    made = []

    def items():
        for number in range(100):
            made.append(number)
            yield number
        raise InputError("the last is bad")

    ahead = read_ahead(items())
    for number in range(100):
        assert next(ahead) == number
        assert len(made) < number + 20
    with pytest.raises(InputError, match="the last"):
        next(ahead)

import pytest

from ctx_verifier import InputError
from ctx_verifier.formats.yolo.dataset import find_description, read_description, splits_in
from support.kitti_files import write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "nc: 2\nnames: ['person', traffic light]"),
        ("data.yaml", "names:\n  1: traffic light\n  '0': person"),
        ("classes.txt", "\ufeffperson \r\ntraffic light\r\n\r\n"),
    ],
)
def test_names(tmp_path, name, text):
    assert read_description(write(tmp_path / name, text)).names == {0: "person", 1: "traffic light"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("data.yaml", "nc: 2", ":1: names must list the classes"),
        ("data.yaml", "nc: 3\nnames: [a, b]", ":1: nc is 3, but there are 2 names"),
        ("data.yaml", "val: x\nnames: {a: 0}", ":2: names needs a number and a name"),
        ("data.yaml", "names: [a]\nkpt_shape: [17]", ":2: kpt_shape must be"),
        ("classes.txt", "a\n\nb", ":2: expected a class name"),
    ],
)
def test_a_bad_description_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=name + message):
        read_description(write(tmp_path / name, text))


@pytest.mark.parametrize(
    ("folder", "name", "found"),
    [
        ("labels", "labels/classes.txt", True),
        ("labels/val", "coco8.yaml", True),
        ("valid/labels", "data.yaml", True),
        ("runs/detect/predict/labels", "data.yaml", False),  # It may be another model's.
    ],
)
def test_a_description_is_sought_up_to_the_data_sets_root(tmp_path, folder, name, found):
    write(tmp_path / "args.yaml", "task: detect")
    path = write(tmp_path / name, "names: [a]")
    assert find_description(tmp_path / folder) == (path if found else None)


@pytest.mark.parametrize(
    "text",
    [
        "val: valid/images",
        "val: ../valid/images",
        "val: [valid\\images]\ntrain: absent\ntest:",
        "path: set\nval: valid/images",
        "path: /on/another/machine\nval: valid/images",
        "val: valid/images\ntest: valid/images",
        "val: list.txt",
    ],
)
def test_where_a_data_yaml_puts_a_split(tmp_path, text):
    root = tmp_path / "set"
    image, label = write(root / "valid/images/a.b.jpg"), write(root / "valid/labels/a.b.txt")
    write(root / "list.txt", "./valid/images/a.b.jpg\n")
    [split] = splits_in(write(root / "data.yaml", text))
    assert (split.name, split.texts, split.images) == ("val", {"a.b": label}, {"a.b": image})

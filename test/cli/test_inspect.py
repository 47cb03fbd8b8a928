import json
from pathlib import Path

import pytest

from ctx_verifier import Model
from support.commands import refuse, succeed
from support.kitti_files import write


def test_it_shows_what_a_model_holds(capsys, tmp_path, any_model):
    any_model.save(tmp_path / "model.npz")
    printed = succeed(capsys, "inspect", tmp_path / "model.npz").out
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert set(lines) >= {
        f"method {any_model.info['method']}",
        "classes car, pedestrian",
        "score scale probability",
        "camera 1242x375",
        "max recall loss 0.05",
        "sequences generated-0, generated-1, generated-2",
        "validation 3 folds of whole sequences",
    }
    for line, row in zip(lines[-2:], any_model.info["validation"]["figures"], strict=True):
        assert line.startswith(f"{row['class']} {row['raw_ap']:.2f} {row['ap']:.2f}")
        assert line.endswith(f"{row['objects_lost_percent']:.2f}")


def test_json_of_the_bundled_model_holds_its_whole_record(capsys):
    facts, info = json.loads(succeed(capsys, "inspect", "--json").out), Model.bundled().info
    assert {name: facts[name] for name in info} == info
    assert (facts["camera"], facts["classes"]) == (
        "any",
        ["bus", "car", "cyclist", "pedestrian", "truck"],
    )


@pytest.mark.parametrize("version", [1, 2])
def test_it_shows_the_format_that_the_file_has(capsys, version):
    path = Path(__file__).parents[1] / f"stored_models/format_{version}/context.npz"
    assert json.loads(succeed(capsys, "inspect", path, "--json").out)["format_version"] == version


def test_a_bad_file_is_named(capsys, tmp_path):
    assert "a.npz: cannot read" in refuse(capsys, "inspect", tmp_path / "a.npz")
    assert "a.npz: not a ctx_verifier" in refuse(capsys, "inspect", write(tmp_path / "a.npz", "x"))

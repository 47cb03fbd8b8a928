import shutil

import pytest

from ctx_verifier import InputError, Model
from ctx_verifier.cli.main import main
from ctx_verifier.training.recipe import read_recipe
from support.needs import need

need("cv2")

RECIPE = """\
sets:
  - name: street
    labels: $STREET/label_02
    images: pictures
    sequences: ["0000", "0001", "0003", "0012"]
    detections:
      yolox: $STREET/detections/yolox
"""


@pytest.fixture
def recipe(data, tmp_path, monkeypatch):
    """Writes a recipe over real drives, of which two have pictures."""
    monkeypatch.setenv("STREET", str(data / "kitti-tracking"))
    shutil.copytree(data / "kitti-tracking/image_02", tmp_path / "pictures")

    def write(text):
        (tmp_path / "recipe.yaml").write_text(text)
        return tmp_path / "recipe.yaml"

    return write


def names(runs):
    return sorted({run.name for run in runs})


def test_no_sequence_goes_to_two_uses(recipe):
    read = read_recipe(recipe(RECIPE + "combiner: [street/0000]\nheld_out: ['street/001?']\n"))
    assert "street/0001" in names(read.network[0].recordings)
    assert names(read.held_out) == ["street/0012"]
    used = names(read.network[0].recordings) + names(read.combiner)
    assert sorted(used) == ["street/0000", "street/0001", "street/0003"]


def test_several_detectors_get_one_score_scale(recipe):
    read = read_recipe(recipe(RECIPE + "      pointrcnn: $STREET/detections/pointrcnn\n"))
    assert {run.source for run in read.combiner} == {"street yolox", "street pointrcnn"}
    scores = [s for run in read.combiner for f in run.frames for s in f.detections.scores]
    assert 0 < min(scores) < max(scores) <= 1


def test_it_builds_a_model_around_a_given_network(recipe, tmp_path, capsys):
    path, output = recipe(RECIPE + "settings: {without: [placement]}\n"), tmp_path / "my.npz"
    assert main(["build", str(path), "-o", str(output), "--network", "bundled", "--jobs", "1"]) == 0
    model = Model.load(output)
    assert "Built a model for car, pedestrian" in capsys.readouterr().out
    assert model.uses_appearance
    assert "street/0001" in model.info["sequences"]
    assert "non-commercial" in model.info["licence"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs sets"),
        ("sets: 3", "sets in the recipe has the wrong form"),
        (RECIPE + "crop: 5", "a name in the recipe"),
        (RECIPE + "settings: {method: mrf}", "leave out appearance"),
        (RECIPE + "crops: -5", "above 0"),
        (RECIPE + "held_out: [street/9]", "no sequence is named street/9"),
        (RECIPE + "combiner: [street/*]", "each need sequences with images"),
        (RECIPE.replace('"0001"', "1"), "in quotes"),
        (RECIPE.replace("    labels: $STREET/label_02\n", ""), "a set needs labels"),
        (RECIPE.replace("$STREET/label", "$NOWHERE/label"), "NOWHERE.*no such file"),
        (RECIPE + "    image_size: [640]", r"\[width, height\]"),
    ],
)
def test_a_mistake_is_named(recipe, text, cause):
    with pytest.raises(InputError, match=cause):
        read_recipe(recipe(text)).check()

import json
import pickle
import pkgutil
import zipfile
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from ctx_verifier import InputError, Labels, Model, Settings, train
from ctx_verifier import model as model_module
from ctx_verifier.decision.method import Combiner
from ctx_verifier.decision.pruning import Coupling
from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.evidence.view import Evidence
from ctx_verifier.model import PARTS, _pack, _unpack
from support.commands import snapshot
from support.models import assert_same, run, trained, training_drives, unseen_drive

FRAMES = unseen_drive().frames[:8]


@pytest.fixture
def path(tmp_path, street_model):
    street_model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def refusal(path):
    with pytest.raises(InputError) as caught:
        Model.load(path)
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    return line.removeprefix(f"{path}: ")


def rewrite(path, field, change):
    """Change the header's entry or the array at a dotted place, and leave a valid zip."""
    with np.load(path) as file:
        arrays = dict(file)
    parent = header = json.loads(arrays["header"].tobytes())
    *steps, key = (int(step) if step.isdigit() else step for step in field.split("."))
    for step in steps:
        parent = parent[step]["fields"] if "fields" in parent[step] else parent[step]
    if isinstance(parent[key], dict) and "array" in parent[key]:
        parent, key = arrays, parent[key]["array"]
    parent[key] = change(parent[key]) if callable(change) else change
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)


def test_a_saved_model_gives_the_same_answers(tmp_path, any_model):
    any_model.save(tmp_path / "new folder" / "no suffix")
    loaded = Model.load(tmp_path / "new folder" / "no suffix")
    assert_same(run(loaded, FRAMES), run(any_model, FRAMES))
    for field in ("classes", "score_scale", "camera"):
        assert getattr(loaded, field) == getattr(any_model, field)
    assert loaded.info == json.loads(json.dumps(any_model.info, allow_nan=False))


def test_missing_files_and_folders(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.npz")
    assert "directory" in refusal(tmp_path)


@pytest.mark.parametrize("content", [b"", b"seed: 1\n", pickle.dumps({"classes": ["car"]})])
def test_foreign_files(path, content):
    path.write_bytes(content)
    assert "not a ctx_verifier model" in refusal(path)


def test_foreign_zips(path):
    np.savez(path, weights=np.zeros(3))
    assert "not a ctx_verifier model" in refusal(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header", "plain text")
    assert "not a ctx_verifier model" in refusal(path)


def test_truncated_files(path):
    content = path.read_bytes()
    for size in (3, 200, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:size])
        assert "damaged" in refusal(path)


def test_a_changed_byte_is_refused_or_harmless(path, street_model):
    content, expected, refused = path.read_bytes(), run(street_model, FRAMES), 0
    for place in np.random.default_rng(0).integers(len(content), size=60):
        path.write_bytes(content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :])
        try:
            assert_same(run(Model.load(path), FRAMES), expected)
        except InputError:
            refused += 1
    assert refused > 40


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, "format_version", lambda version: version + 1)
    assert "upgrade" in refusal(path)


def test_a_rewritten_but_unchanged_file_loads(path, street_model):
    rewrite(path, "method.calibration.log_odds", np.copy)
    assert_same(run(Model.load(path), FRAMES), run(street_model, FRAMES))


@pytest.mark.parametrize(
    ("method", "field", "change"),
    [
        ("context", "format_version", "1"),
        ("context", "format_version", 0),
        ("context", "classes", ["car"]),
        ("context", "classes", ["car", "pedestrian", "tram"]),
        ("context", "classes", [1, 2]),
        ("context", "classes", "ab"),
        ("context", "score_scale", "decibel"),
        ("context", "camera", [1242]),
        ("context", "camera", []),
        ("context", "info", None),
        ("context", "info", {}),
        ("context", "info.validation", {}),
        ("context", "method", None),
        ("context", "method", {"kind": "unheard_of", "fields": {}}),
        ("context", "method", {"array": "absent"}),
        ("context", "budget", 0.01),
        ("context", "budget.default", 0.9),
        ("context", "budget.depths", lambda depths: depths[:1]),
        ("context", "budget.depths", lambda depths: depths * np.nan),
        ("context", "method.calibration.log_odds", lambda curves: curves[:1]),
        ("context", "method.evidence", lambda kinds: kinds[1:]),
        ("context", "method.modes", lambda modes: modes[::-1]),
        ("context", "rescoring.responses", lambda responses: responses + np.inf),
        ("context", "method.coupling.beta", "high"),
        ("context", "method.combiner.forests", lambda forests: forests[:-1]),
        ("context", "method.combiner.blends", lambda blends: blends[:-1]),
        ("context", "method.modes", lambda modes: modes[:-1]),
        ("context", "method.modes", lambda modes: [*modes[:-1], 1]),
        ("context", "rescoring.responses", lambda responses: responses[:-1]),
        ("context", "method.combiner.forests.3.columns", lambda columns: columns + 500),
        ("context", "method.combiner.forests.0.leaves", lambda leaves: leaves * np.nan),
        ("context", "method.combiner.forests.0.leaves", lambda leaves: leaves[:-1]),
        ("context", "method.combiner.typical", lambda typical: typical[:-1]),
        ("context", "method.combiner.floor", float("nan")),
        ("cautious", "method.evidence.0.by_class", lambda each: each[:1]),
        ("mrf", "method.combiner.weights", lambda weights: weights[:2]),
        ("mrf", "method.evidence.0.heights", lambda heights: -heights),
    ],
)
def test_wrong_contents_are_refused_at_load(path, method, field, change):
    trained(method).save(path)
    rewrite(path, field, change)
    assert "damaged" in refusal(path)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda ids: ["renamed", *ids[1:]], id="renamed"),
        pytest.param(lambda ids: [ids[1], ids[0], *ids[2:]], id="swapped"),
        pytest.param(lambda ids: ids[:-1], id="fewer"),
    ],
)
def test_trees_that_read_other_features_are_refused(path, change):
    rewrite(path, "method.combiner.feature_ids", change)
    assert "other features" in refusal(path)


class Marker:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(path):
    marker = path.with_name("unpickled")
    rewrite(path, "budget.depths", np.array([Marker(marker)]))
    assert "damaged" in refusal(path)
    assert not marker.exists()


def test_a_file_that_unpacks_to_too_much_is_refused(monkeypatch, path):
    monkeypatch.setattr(model_module, "MAX_UNPACKED_BYTES", 1000)
    assert "at most" in refusal(path)


def test_a_failed_save_leaves_the_old_file(monkeypatch, path, street_model):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    before = snapshot(path.parent)
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        street_model.save(path)
    assert snapshot(path.parent) == before


def test_training_data_is_known_by_its_content(street_model):
    seen = training_drives()[0]
    assert street_model.trained_on(replace(seen, name="renamed"))
    assert not street_model.trained_on(replace(unseen_drive(), name=seen.name))


def test_a_drive_with_no_objects_is_not_taken_for_every_other_such_drive(street_model):
    deserted = replace(unseen_drive(), labels=[Labels([], [])] * 30)
    model = replace(street_model, info={"fingerprints": [model_module.fingerprint(deserted)]})
    assert not model.trained_on(replace(training_drives()[0], labels=None))


def test_nested_parts_survive_json_with_their_arrays_set_aside():
    curves, arrays = np.arange(6, dtype=np.float32).reshape(2, 3), {}
    state = (Calibration(np.float32(-1), 2.0, curves), None, ("a", np.int64(3)), -curves)
    text = json.dumps(_pack(state, arrays))
    part, nothing, pair, other = _unpack(json.loads(text), arrays)
    assert (type(part), part.low, part.high, nothing, pair) == (Calibration, -1, 2, None, ("a", 3))
    assert part.log_odds is curves
    np.testing.assert_array_equal(other, -curves)


def subclasses(base):
    for kind in base.__subclasses__():
        if kind.__module__.startswith("ctx_verifier."):
            yield kind
        yield from subclasses(kind)


@pytest.mark.parametrize("base", [Evidence, Combiner, Coupling])
def test_every_part_of_a_method_can_be_stored(base):
    for name in ("evidence", "decision", "papers", "training"):
        package = import_module(f"ctx_verifier.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name != "ctx_verifier.training.network":  # It needs PyTorch.
                import_module(module.name)
    assert set(subclasses(base)) == {kind for kind in PARTS.values() if issubclass(kind, base)}


# Stored models rely on these ids and their order. Add new kinds; a change needs a migration.
FEATURE_IDS = {
    "appearance": """
        looks_like_kind looks_well_fitted looks_inside_kind looks_like_class score_plus_look
        looks_like_any_kind looked_at iou_with_stronger_that_looks_real share_inside_better_fitted
    """,
    "layout": """
        class score aspect_ratio neighbours_of_own_class neighbours_of_other_classes
        neighbours_score score_above_neighbours top_below_neighbours foot_below_neighbours
        height_above_neighbours
    """,
    "overlap": """
        iou_with_stronger iou_with_likely share_inside_likely share_held_of_likely
        iou_with_stronger_of_other_class iou_with_likely_of_other_class share_inside_stronger
        share_hidden_by_nearer farther_boxes_hidden
    """,
    "placement": """
        height width column distance_from_centre top_row foot_row distance_from_side
        foot_below_horizon sideways_offset bearing
    """,
    "past": """
        iou_with_prediction age peak_score sideways_speed iou_with_other_tracks score_plus_means
        mean_score_plus_mean_iou presence_short presence_long mean_score_short mean_score_long
        mean_iou_short mean_iou_long mean_aspect_ratio_short mean_aspect_ratio_long
        summed_score_short summed_score_long score_above_mean_short score_above_mean_long
    """,
    "marked": "resembles_marked",
    "invariant_vote": "cautious_vote",
    "relational_score": "relational_score",
    "window_context": "vertical_log_odds position_affinity scale_affinity",
    "scene": "scene_0 scene_1",
}
EVIDENCE = {name: kind for name, kind in PARTS.items() if issubclass(kind, Evidence)}


def test_feature_ids_are_unique_and_never_change():
    kinds = EVIDENCE | {"scene": PARTS["scene"](size=2)}
    found = {name: [feature.id for feature in kind.features] for name, kind in kinds.items()}
    assert found == {name: ids.split() for name, ids in FEATURE_IDS.items()}
    every = [each for ids in found.values() for each in ids]
    assert len(set(every)) == len(every)


def test_rewording_the_reasons_changes_no_score(monkeypatch, path, street_model):
    frames = unseen_drive().frames
    expected = run(street_model, frames)
    for kind in street_model.method.evidence:
        reworded = tuple(feature._replace(reason="reworded") for feature in kind.features)
        monkeypatch.setattr(type(kind), "features", reworded)
    retrained = train(training_drives(), Settings(max_recall_loss=0.05, jobs=1))
    for model in (Model.load(path), retrained):
        verdicts = run(model, frames)
        assert_same(verdicts, expected)
        assert any("reworded" in verdict.reasons.values() for verdict in verdicts)

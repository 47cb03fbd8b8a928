"""Which real clip the demo plays."""

from pathlib import Path

import yaml

from ctx_verifier import Model
from ctx_verifier.demo.clips import HELD_OUT, find_clip


def test_the_bundled_model_learned_from_none_of_the_clips_drives():
    recipe = yaml.safe_load((Path(__file__).parents[2] / "tools/bundled.yaml").read_text())
    clips = {f"kitti/{name}" for name in HELD_OUT}
    drives = {drive for drive, clip in recipe["same_drives"].items() if clip in clips}
    learned = set(Model.bundled().info["sequences"])
    assert "kitti/0004" in learned
    assert len(drives) == len(clips)
    assert not learned & (clips | drives)


def test_only_a_whole_held_out_clip_is_found(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("CTX_IMAGES", raising=False)
    assert find_clip() is None
    assert not caplog.text

    def add(name, folders=("detections/yolox-nano", "label_02")):
        (tmp_path / "kitti-clips/image_02" / name).mkdir(parents=True)
        for folder in folders:
            (tmp_path / "kitti-clips" / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / "kitti-clips" / folder / f"{name}.txt").touch()

    monkeypatch.setenv("CTX_IMAGES", str(tmp_path))
    add("0004")
    add("0001", ["label_02"])
    assert find_clip() is None
    assert "no held-out clip" in caplog.text
    add("0009")
    add("0020")
    assert find_clip().detections.name == "0020.txt"

"""Scene probabilities through cv2.dnn."""

import numpy as np
import pytest

from support.needs import need

need("cv2")

from ctx_verifier.errors import InputError
from ctx_verifier.images.scene import SceneClassifier
from support.onnx import write_colour_classifier


def test_the_network_gets_normalised_rgb_and_its_logits_become_probabilities(tmp_path):
    classifier = SceneClassifier(write_colour_classifier(tmp_path / "colour.onnx"))
    logits = (np.array([200, 120, 30]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    found = classifier(np.full((37, 500, 3), [30, 120, 200], dtype=np.uint8))
    assert classifier.size == 3
    assert found == pytest.approx(np.exp(logits) / np.exp(logits).sum(), abs=1e-3)


@pytest.mark.parametrize("content", [b"", b"not a network", b"\x08\x07"])
def test_a_bad_file_is_refused_in_one_line(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"^.*bad\.onnx: not an ONNX classifier.*$"):
        SceneClassifier(tmp_path / "bad.onnx")

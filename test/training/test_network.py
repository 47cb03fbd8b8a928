"""These need PyTorch and download the backbone, so they run only where both are at hand."""

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `build` extra")

from ctx_verifier.evidence.appearance import Appearance
from ctx_verifier.evidence.network import crops_of, standardised
from ctx_verifier.training.crops import LabelledSet
from ctx_verifier.training.network import build_network, exported, pretrained_module
from support.networks import RED, painted, picture_of
from support.street import street_recording


def test_the_exported_network_answers_as_pytorch_does():
    torch.manual_seed(0)
    module, crops = pretrained_module(2).eval(), torch.randn(3, 48, 48, 3)
    expected = module(crops.permute(0, 3, 1, 2)).detach().numpy()
    network = exported(module, (("car",), ("pedestrian",)))
    answers = np.tensordot(network.embed(crops.numpy()), network.readout[:-1], 1)
    np.testing.assert_allclose((answers + network.readout[-1]).reshape(3, -1), expected, atol=0.02)


def test_it_learns_painted_cars():
    drive = street_recording(0, 20)
    sets = [LabelledSet([replace(drive, images=lambda index: picture_of(drive.labels[index]))])]
    network, boxes = (
        build_network(sets, 20_000),
        np.array([[100.0, 100, 200, 170], [500, 100, 600, 170]]),
    )
    crops, _ = standardised(crops_of(painted(boxes[:1], [RED]), boxes, network.side))
    car, nothing = Appearance.of(network, ["car"]).likeness(network.embed(crops), np.zeros(2, int))
    assert car > 0 > nothing

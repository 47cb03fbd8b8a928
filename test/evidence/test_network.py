import numpy as np
import pytest
from scipy.signal import correlate

from ctx_verifier import Model
from ctx_verifier.evidence.network import crops_of, standardised
from support.needs import need

need("cv2")

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (300, 400, 3), np.uint8)


def by_scipy(network, crop):
    layers = zip(network.kernels, network.biases, network.strides, network.paddings, strict=True)
    for kernel, bias, stride, padding in layers:
        padded = np.pad(crop, [(padding, padding)] * 2 + [(0, 0)])
        maps = [
            correlate(padded, each, "valid") for each in np.moveaxis(kernel.astype(float), 3, 0)
        ]
        crop = np.maximum(np.concatenate(maps, axis=2)[::stride, ::stride] + bias, 0)
    return crop.ravel()


def test_the_bundled_network_runs_as_scipy_convolves_it():
    network = Model.bundled().appearance.network
    crops, _ = standardised(RNG.integers(0, 256, (2, network.side, network.side, 3), np.uint8))
    expected = [by_scipy(network, crop.astype(float)) for crop in crops]
    assert np.count_nonzero(expected) > 10
    np.testing.assert_allclose(network.embed(crops), expected, atol=1e-3)


def test_a_crop_is_one_and_a_half_times_its_box():
    [crop] = crops_of(IMAGE, np.array([[108.0, 58, 140, 90]]), 48)
    np.testing.assert_array_equal(crop, IMAGE[50:98, 100:148])


def test_a_large_crop_is_averaged_and_not_only_sampled():
    [crop] = crops_of(IMAGE, np.array([[132.0, 82, 260, 210]]), 48)
    means = IMAGE[50:242, 100:292].reshape(48, 4, 48, 4, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(crop, means, atol=1.5)


def test_beyond_the_edge_the_last_pixels_repeat():
    [crop] = crops_of(IMAGE, np.array([[0.0, 0, 32, 32]]), 48)
    np.testing.assert_array_equal(crop, np.pad(IMAGE[:40, :40], [(8, 0), (8, 0), (0, 0)], "edge"))


@pytest.mark.parametrize("grey", [IMAGE[..., 0], IMAGE[..., :1]])
def test_grey_is_the_same_in_all_three_colours(grey):
    box = np.array([[100.0, 50, 180, 200]])
    expected = crops_of(IMAGE[..., [0, 0, 0]].copy(), box, 48)
    np.testing.assert_allclose(crops_of(grey, box, 48), expected, atol=1)


def test_brightness_and_most_of_contrast_are_taken_out():
    crop = IMAGE[None, :48, :48] // 2 * 2
    (bright, contrast), (dim, _) = standardised(crop), standardised(crop // 2 + 10)
    assert contrast == pytest.approx([crop.std()], rel=1e-4)
    np.testing.assert_allclose(dim, bright, atol=0.1)

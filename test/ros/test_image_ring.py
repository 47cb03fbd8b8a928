"""The shared images, and the account of frames that missed theirs."""

import mmap
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from ctx_verifier import InputError
from ctx_verifier.ros import image_tally
from ctx_verifier.ros.image_ring import RingReader, RingWriter, create_rings
from ctx_verifier.ros.image_tally import Arrival, ImageTally

SHAPE = (32, mmap.PAGESIZE // 32, 3)  # slots are whole pages


def picture(level, shape=SHAPE):
    return np.full(shape, level, np.uint8)


def ring(slots):
    return ends(create_rings(slots * picture(0).nbytes))


def ends(descriptor, camera=3):
    return RingReader(descriptor, camera), RingWriter(descriptor, camera)


def levels(reader, *stamps):
    images = map(reader.borrow, stamps)
    return [None if image is None else np.unique(image).item() for image in images]


def test_only_the_latest_images_are_kept_and_only_an_exact_stamp_finds_one():
    reader, writer = ring(3)
    for number in range(1, 6):
        assert writer.add(10 * number, picture(number))
    assert levels(reader, 0, 20, 29, 30, 30, 40, 50, 51) == [None, None, None, 3, 3, 4, 5, None]
    assert not reader.borrow(50).flags.writeable


def test_the_default_buffer_reaches_back_200_ms_of_full_hd():
    (reader, writer), image = ends(create_rings(50 * 10**6)), picture(1, (1080, 1920, 3))
    for stamp in range(1, 9):
        writer.add(stamp, image)
    assert reader.borrow(1) is not None


def test_a_fast_detector_uses_little_of_the_buffer():
    reader, writer = ring(50)
    for stamp in range(1, 250):
        writer.add(stamp, picture(stamp))
        if stamp > 60:  # the detector has started
            assert levels(reader, stamp) == [stamp]
    assert os.fstat(reader._descriptor).st_blocks * 512 < 4 * picture(0).nbytes


def test_images_may_be_grey_strided_or_change_their_size():
    reader, writer = ring(4)
    ramp = np.arange(144, dtype=np.uint8).reshape(4, 12, 3)
    for stamp, image in enumerate(
        [ramp[:, ::2], ramp[..., 0], ramp, picture(7), ramp[:1, :, ::-1]], 1
    ):
        writer.add(stamp, image)
        assert np.array_equal(reader.borrow(stamp), image)
    with pytest.raises(InputError, match="image_buffer_mb"):
        writer.add(9, picture(0, (999, 999)))


def test_two_pictures_with_one_stamp_are_both_withheld_but_a_copy_does_no_harm():
    reader, writer = ring(8)
    sent = [(1, 1), (1, 1), (2, 2), (2, 9), (3, 3)]
    assert [writer.add(s, picture(level)) for s, level in sent] == [1, 1, 1, 0, 1]
    assert levels(reader, 1, 2, 3) == [1, None, 3]


def test_a_stamp_that_comes_again_before_its_detections_names_no_image():
    reader, writer = ring(8)
    for stamp, level in [(1, 1), (2, 2), (1, 9)]:
        writer.add(stamp, picture(level))
    assert levels(reader, 1) == [None]


def test_with_two_cameras_on_a_topic_not_even_the_first_image_of_a_stamp_is_used():
    reader, writer = ring(8)
    for stamp, level in [(1, 1), (1, 2), (2, 1), (2, 2), (3, 1)]:
        writer.add(stamp, picture(level))
    assert levels(reader, 3) == [None]
    for stamp in range(4, 40):
        writer.add(stamp, picture(1))
    assert levels(reader, 39) == [1]


@pytest.mark.parametrize("images_lead", [False, True])
def test_a_second_round_never_gets_the_pictures_of_the_first(images_lead):
    reader, writer = ring(8)
    for stamp in (1, 2, 3):
        writer.add(stamp, picture(stamp))
    assert levels(reader, 1, 2, 3) == [1, 2, 3]
    if not images_lead:
        assert levels(reader, 1, 2) == [None, None]
    writer.add(1, picture(11))
    assert levels(reader, 1, 2, 3) == [11, None, None]


OVERWRITE = """
import sys, numpy
from ctx_verifier.ros.image_ring import RingWriter
RingWriter(int(sys.argv[1]), 3).add(2, numpy.full((4, 6, 3), 2, numpy.uint8))
"""


def test_a_borrowed_image_is_overwritten_only_once_it_is_given_back():
    reader, writer = ring(1)
    writer.add(1, picture(1))
    image, descriptor = reader.borrow(1), reader._descriptor
    command = [sys.executable, "-c", OVERWRITE, str(descriptor)]
    with subprocess.Popen(command, pass_fds=[descriptor]) as other:
        try:
            while f"WRITE {other.pid} " not in Path("/proc/locks").read_text():  # it is waiting
                assert other.poll() is None
                time.sleep(0.01)
            assert (image == 1).all()
        finally:
            reader.release()
    assert levels(reader, 1, 2) == [None, 2]


def problem(delay=-0.05, offset=0, unique=True, every=1, hits=()):
    """The warning after 5 s at 10 Hz, with images `delay` seconds after their detections."""
    tally = ImageTally()
    for number in range(50):
        if number % every == 0:
            tally.add_image(Arrival(1000 * number + offset, number / 10 + delay, unique))
        tally.add_frame(1000 * number, number / 10, number in hits)
    return tally.problem(5.0)


def test_the_likely_cause_of_missing_images_is_named():
    assert problem(hits=range(50)) is None
    assert problem(hits=set(range(50)) - {20, 30, 31}) is None
    assert problem(delay=0.2) == image_tally.LATE
    assert problem(delay=-0.5) == image_tally.OVERWRITTEN
    assert problem(offset=1) == image_tally.UNMATCHED
    assert problem(unique=False) == image_tally.SHARED
    assert problem(every=2, hits=range(0, 50, 2)).startswith(image_tally.LOST)
    assert problem(every=99) is None  # the camera has stopped, which the image process reports

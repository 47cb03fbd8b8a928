from itertools import groupby

from ctx_verifier import Camera, Detections, Frame, Recording
from ctx_verifier.evaluation.stretches import in_stretches


def drive(count, camera, images=lambda _: None):
    found = Detections([(20, 20, 60, 60)], [0.5], ["car"])
    return Recording("drive", [Frame(found, camera)] * count, images=images)


def test_ten_minutes_of_a_small_camera_or_of_boxes_alone_are_verified_whole():
    assert in_stretches([drive(6000, Camera(1242, 375))])[1] == 6000
    assert in_stretches([drive(18000, Camera(1920, 1080), None)])[1] == 18000


def test_a_large_fast_camera_is_sampled_from_start_to_end():
    thinned, inside = in_stretches([drive(9000, Camera(1920, 1080))] * 2)
    counts = [len(frame.detections) for each in thinned for frame in each.frames]
    assert (len(counts), sum(counts)) == (18000, inside)
    assert 2500 < inside < 3500
    assert max(len(list(run)) for _, run in groupby(counts)) <= 900

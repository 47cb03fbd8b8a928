"""Small KITTI files, written without the package's own code."""

UNUSED = "-1 -1 -1 -1000 -1000 -1000 -10"


def object_row(
    name="Car", box=(100, 150, 200, 220), score=None, truncated=0, occluded=0, alpha=-10
):
    corners = " ".join(f"{corner:.2f}" for corner in box)
    ending = "" if score is None else f" {score}"
    return f"{name} {truncated} {occluded} {alpha} {corners} {UNUSED}{ending}\n"


def tracking_row(frame=0, track=-1, **fields):
    return f"{frame} {track} {object_row(**fields)}"


def write(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(rows).encode())
    return path


def write_recording(recording, detections, labels):
    """Write a labelled recording as a tracking detection file and a label file."""
    boxes, objects = [], []
    for number, (frame, truth) in enumerate(zip(recording.frames, recording.labels, strict=True)):
        found = frame.detections
        for name, box, score in zip(found.classes, found.boxes, found.scores, strict=True):
            boxes.append(tracking_row(number, name=name, box=box, score=f"{score:.4f}"))
        for name, box, track in zip(truth.classes, truth.boxes, truth.tracks, strict=True):
            objects.append(tracking_row(number, track, name=name, box=box))
    write(detections, *boxes)
    write(labels, *objects)

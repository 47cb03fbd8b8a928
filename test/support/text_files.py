"""KITTI tracking files as MOT and YOLO files, converted without the package's own code."""

from collections import defaultdict

import numpy as np

from support.kitti_files import write

NAMES = ["Pedestrian", "Car"]


def kitti_rows(path, frames=None):
    """Each row's frame, id, class, corners and score; the score is empty in labels."""
    for fields in map(str.split, path.read_text().splitlines()):
        if frames is None or int(fields[0]) < frames:
            corners = tuple(map(float, fields[6:10]))
            yield int(fields[0]), int(fields[1]), fields[2], corners, "".join(fields[17:])


def mot_row(frame, track, name, corners, score):
    """MOT counts frames and pixels from 1. `Person` becomes its static person."""
    x1, y1, x2, y2 = corners
    flags = "0,7,1" if name == "Person" else "1,1,1"
    ending = f"{score},-1,-1,-1" if score else flags
    return f"{frame + 1},{track},{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{ending}\n"


def seqinfo(width=1920, height=1080, fps=30, length=1000):
    return (
        f"[Sequence]\nname=any\nimDir=img1\nframeRate={fps}\nseqLength={length}\n"
        f"imWidth={width}\nimHeight={height}\nimExt=.jpg\n"
    )


def yolo_shape(corners, size, shape="box"):
    """A box in fractions: as centre and size, as a many-sided outline, or with 17 keypoints."""
    x1, y1, x2, y2 = np.array(corners) / (*size, *size)
    x, y, width, height = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    if shape == "outline":
        notch = [(x1 + 0.1 * n * width, y1 + 0.05 * n * height) for n in range(int(corners[0]) % 5)]
        return np.ravel([(x, y1), (x2, y), (x, y2), (x1, y), *notch]).tolist()
    joints = [(x + 0.2 * (-1) ** n * width, y1 + (n + 1) / 18 * height, 0.75) for n in range(17)]
    return [x, y, width, height, *(np.ravel(joints).tolist() if shape == "pose" else ())]


def write_yolo(folder, rows, size, stem="drive_{}", shape="box", tracked=False):
    """A file for each frame that has a row, numbered from 1 as Ultralytics does."""
    files = defaultdict(list)
    for frame, _, name, corners, score in rows:
        values = [NAMES.index(name), *yolo_shape(corners, size, shape)]
        values += [score] * bool(score) + [len(files[frame]) + 1] * tracked
        files[frame].append(" ".join(map(str, values)) + "\n")
    for frame, lines in files.items():
        write(folder / f"{stem.format(frame + 1)}.txt", *lines)
    return folder


def write_image(path, width, height, grey=0):
    import cv2

    path.parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), np.full((height, width, 3), grey, np.uint8))

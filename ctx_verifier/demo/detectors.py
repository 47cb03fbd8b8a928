"""Small detectors to put in front of the verifier when there is no other."""

from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit

from ctx_verifier.arrays import Pixels
from ctx_verifier.demo.yolo import YoloDetector
from ctx_verifier.errors import InputError
from ctx_verifier.frames import Detections

Detector = Callable[[Pixels], Detections]
"""Takes a (height, width, 3) BGR image; gives boxes in its pixels, with scores from 0 to 1."""

HOG = "hog"


def is_onnx(name: str) -> bool:
    """Whether a detector's name is that of an ONNX file."""
    return name.lower().endswith(".onnx")


def load_detector(
    name: str, min_score: float, class_names: Mapping[int, str] | None = None
) -> Detector:
    """`hog`, a Hugging Face model's name or folder, or a YOLO's ONNX file with `class_names`."""
    if is_onnx(name):
        return YoloDetector(Path(name).expanduser(), min_score, class_names or {})
    if name.lower().endswith((".pt", ".pth", ".engine", ".weights")):
        raise InputError(f"{name}: export the detector to an .onnx file, and give that")
    return HogDetector(min_score) if name == HOG else HuggingFaceDetector(name, min_score)


class HogDetector:
    """OpenCV's people detector. It needs no download, and finds whole, upright people."""

    # The share of the 64x128 window that is background on each side of the person.
    _BORDER = np.array([12 / 64, 12 / 128])
    _MAX_HEIGHT = 480  # taller images are scaled down, for speed

    def __init__(self, min_score: float) -> None:
        if not hasattr(cv2, "HOGDescriptor"):
            raise InputError(f"the hog detector needs OpenCV 4, and {cv2.__version__} lacks it")
        self._min_score = min_score
        self._hog = cv2.HOGDescriptor()
        self._hog.setSVMDetector(np.asarray(cv2.HOGDescriptor.getDefaultPeopleDetector()))

    def __call__(self, image: Pixels) -> Detections:
        zoom = min(1.0, self._MAX_HEIGHT / len(image))
        # OpenCV reads out of bounds on an image smaller than its window.
        if np.less(zoom * np.array(image.shape[1::-1]), self._hog.winSize).any():
            return Detections([], [], [])
        small = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        found, margins = self._hog.detectMultiScale(small, winStride=(8, 8), scale=1.1)
        windows = np.reshape(found, (-1, 4)) / zoom
        corner, size = windows[:, :2], windows[:, 2:]
        boxes = np.hstack([corner + size * self._BORDER, corner + size * (1 - self._BORDER)])
        # The SVM's margins are squeezed into the range that the bundled model expects.
        people = Detections(boxes, expit(np.ravel(margins)), ["person"] * len(boxes))
        return people.select(people.scores >= self._min_score)


class HuggingFaceDetector:
    """A `transformers` object detection model on the CPU, with the class names that it ships."""

    def __init__(self, name: str, min_score: float) -> None:
        self._min_score = min_score
        try:
            from transformers import AutoImageProcessor, AutoModelForObjectDetection

            self._processor = AutoImageProcessor.from_pretrained(name)
            self._model = AutoModelForObjectDetection.from_pretrained(name).requires_grad_(False)
        except ImportError as error:
            raise InputError(
                f"the detector {name} needs `pip install '.[detector]'` in the checkout: "
                f"{_gist(error)}"
            ) from error
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the detector {name}: {_gist(error)}") from error

    def __call__(self, image: Pixels) -> Detections:
        rgb = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        outputs = self._model(**self._processor(images=rgb, return_tensors="pt"))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=self._min_score, target_sizes=[image.shape[:2]]
        )
        names = [self._model.config.id2label[label] for label in found["labels"].tolist()]
        return Detections(found["boxes"].numpy(), found["scores"].numpy(), names)


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]

"""What a user can say about a bag that the bag does not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ctx_verifier.formats.dialect import NetworkInput
from ctx_verifier.frames import Camera


@dataclass(frozen=True)
class BagOptions:
    """How to find and read the detections in a bag.

    topic: the detections; None for the only Detection2DArray topic.
    camera_topic: an image or camera_info topic of the detector's camera; None to find it.
    camera: the image size, in place of the bag's.
    class_names: names by number, in place of the bag's LabelInfo.
    network: for boxes that are in the pixels of the network's input.
    frame_per_message: message n is labelled frame n, whatever the stamps suggest.
    output_namespace: where a verified copy gets its `detections` and `rejected` topics.
    """

    topic: str | None = None
    camera_topic: str | None = None
    camera: Camera | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)
    network: NetworkInput | None = None
    frame_per_message: bool = False
    output_namespace: str = "/ctx_verifier"

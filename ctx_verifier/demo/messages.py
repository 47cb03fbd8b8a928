"""The topics between the demo's processes, and the messages of a camera."""

from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from ctx_verifier.images.overlay import Pixels
from ctx_verifier.messages.cdr import NANOSECONDS
from ctx_verifier.ros.pictures import image_message

FRAME_ID = "camera"
DETECTIONS, IMAGE, COMPRESSED = "detections", "image", "image/compressed"
CAMERA_INFO, LABEL_INFO = "camera_info", "label_info"
RECORDED = "recorded"
TYPES = {
    DETECTIONS: Detection2DArray,
    IMAGE: Image,
    COMPRESSED: CompressedImage,
    CAMERA_INFO: CameraInfo,
    LABEL_INFO: LabelInfo,
}


def camera_messages(pixels: Pixels, stamp_ns: int) -> dict[str, Any]:
    """What an uncalibrated camera publishes for a BGR image, by topic."""
    header = Header(frame_id=FRAME_ID)
    header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, NANOSECONDS)
    height, width = pixels.shape[:2]
    return {
        CAMERA_INFO: CameraInfo(header=header, width=width, height=height),
        IMAGE: image_message(pixels, header),
    }


def stamp_of(message: Any) -> int:
    """A message's stamp in nanoseconds."""
    return int(message.header.stamp.sec * NANOSECONDS + message.header.stamp.nanosec)

"""What to tell a user who lacks a module that only some commands need."""

from __future__ import annotations

_ROS = "ROS 2 with vision_msgs: source your ROS, or run `make setup` in the checkout"
_BAGS = "rosbags and mcap, which apt lacks: pip install 'rosbags>=0.11.9,<0.12' mcap"
_NEEDS = {
    "cv2": "OpenCV: pip install opencv-python-headless, or apt install python3-opencv",
    "mcap": _BAGS,
    "rosbags": _BAGS,
    "zstandard": _BAGS,
    "rclpy": _ROS,
    "rcl_interfaces": _ROS,
    "diagnostic_msgs": _ROS,
    "sensor_msgs": _ROS,
    "std_msgs": _ROS,
    "vision_msgs": _ROS,
}


def advice(error: ModuleNotFoundError) -> str:
    """One line that says what is missing, and how to install it."""
    module = (error.name or "").partition(".")[0]
    return f"this needs {_NEEDS.get(module, f'the Python module {module}, which is missing')}"

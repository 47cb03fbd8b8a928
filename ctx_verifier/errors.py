"""The errors that users can fix: bad input or settings, and a missing module."""

# What to tell a user who lacks a module that only some commands need.
_VENV = ", in a virtual environment (see docs/install.md)"
_ROS = "ROS 2 with vision_msgs: source your ROS, or run `make setup` in the checkout"
_BAGS = "rosbags and mcap, which apt lacks: pip install 'rosbags>=0.11.9,<0.12' mcap" + _VENV
_BUILD = (
    "PyTorch and the Hugging Face client: pip install torch huggingface_hub safetensors" + _VENV
)
_NEEDS = {
    "cv2": "OpenCV, the extra ctx_verifier[images]: pip install opencv-python-headless, or apt "
    "install python3-opencv",
    "torch": _BUILD,
    "huggingface_hub": _BUILD,
    "safetensors": _BUILD,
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


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value, and the cause."""


def what_is_missing(error: ImportError) -> str:
    """One line on what to install."""
    module = (error.name or "").partition(".")[0]
    return f"this needs {_NEEDS.get(module, f'the Python module {module}, which is missing')}"


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in choices:
        raise InputError(f"{name} is one of {', '.join(map(str, choices))}, not {value!r}")


def check_range(name: str, value: object, low: float, high: float, *kinds: type) -> None:
    """Refuse a setting that is not a number of one of the `kinds`, from `low` to `high`."""
    if type(value) not in kinds or not (isinstance(value, int | float) and low <= value <= high):
        number = "a number" if float in kinds else "a whole number"
        raise InputError(f"{name} is {number} from {low} to {high}, not {value!r}")

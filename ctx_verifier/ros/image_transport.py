"""What a subscriber alone can do to receive large images from a camera with default settings.

On one machine Fast DDS sends through 512 kB of the publisher's shared memory, and overwrites what
has not been read: most of a large image. Over UDP the buffer is the subscriber's, so the image
process asks for UDP, with all the buffer that the system allows.
"""

from __future__ import annotations

import ctypes
import os
import socket

from ctx_verifier.ros.main import MEMORY_PROFILE, profile_variable

# What the profiles ask for. Linux doubles it, which holds two raw 1920x1080 images. Some
# releases of Fast DDS halve it until it is granted, so it is the usual limit times a power of 2.
WANTED_BUFFER_BYTES = 212_992 << 5

# By default glibc returns each image's memory to the system, and pays for it page by page with the
# next. That takes twice as long as all else that is done with the image.
_ALLOCATOR_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}


def allowed_buffer_bytes() -> int:
    """How much of the wanted buffer a socket gets: net.core.rmem_max, if that is less."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WANTED_BUFFER_BYTES)
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2


def return_spare_memory() -> None:
    """With those settings, what a backlog of images took is otherwise kept for good."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc's
        trim(0)


def may_use_discovery_server() -> bool:
    """Whether the environment names one, or a profile of the user's could."""
    ours = os.environ.get(profile_variable()) == str(MEMORY_PROFILE)
    return not ours or bool(os.environ.get("ROS_DISCOVERY_SERVER"))


def image_environment() -> dict[str, str]:
    """The image process's environment. If the user has set Fast DDS up, that is left as it is."""
    environment, variable = _ALLOCATOR_SETTINGS | dict(os.environ), profile_variable()
    ours = environment.get(variable) == str(MEMORY_PROFILE)
    if ours and not environment.get("FASTDDS_BUILTIN_TRANSPORTS"):
        confined = environment.get("ROS_LOCALHOST_ONLY") == "1"
        name = "fastdds_images_loopback.xml" if confined else "fastdds_images.xml"
        environment[variable] = str(MEMORY_PROFILE.with_name(name))
    return environment

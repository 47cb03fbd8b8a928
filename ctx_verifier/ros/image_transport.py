"""What a subscriber alone can do to receive large images from a camera with default settings.

On one machine Fast DDS sends through 512 kB of the publisher's shared memory, and overwrites what
has not been read: most of a large image. Over UDP the buffer is the subscriber's, so the image
process asks for UDP, with all the buffer that the system allows.
"""

from __future__ import annotations

import os
import socket

from ctx_verifier.ros.main import MEMORY_PROFILE, profile_variable

WANTED_BUFFER_BYTES = 8 << 20  # Linux doubles it, which holds two raw 1920x1080 images

# By default glibc returns each image's memory to the system, and pays for it page by page with the
# next. That takes twice as long as all else that is done with the image.
ALLOCATOR_SETTINGS = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}

# ROS adds the user's discovery settings to this. For a discovery range of LOCALHOST it also adds
# shared memory, which the locator list keeps publishers from choosing.
_PROFILE = """<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>{buffer_bytes}</receiveBufferSize>
      {interfaces}
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>images</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <defaultUnicastLocatorList><locator><udpv4/></locator></defaultUnicastLocatorList>
    </rtps>
  </participant>
  <data_writer profile_name="writer" is_default_profile="true">
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_writer>
  <data_reader profile_name="reader" is_default_profile="true">
    <historyMemoryPolicy>DYNAMIC</historyMemoryPolicy>
  </data_reader>
</profiles>
"""
_LOOPBACK_ONLY = "<interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>"


def allowed_buffer_bytes() -> int:
    """How much of the wanted buffer a socket gets: net.core.rmem_max, if that is less."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WANTED_BUFFER_BYTES)
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2


def image_profile() -> str | None:
    """The Fast DDS profile for the image process; None if the user has set Fast DDS up."""
    ours = os.environ.get(profile_variable()) == str(MEMORY_PROFILE)
    if not ours or os.environ.get("FASTDDS_BUILTIN_TRANSPORTS"):
        return None
    # Humble confines only the transport that it adds itself.
    confined = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    return _PROFILE.format(
        buffer_bytes=allowed_buffer_bytes(), interfaces=_LOOPBACK_ONLY if confined else ""
    )


def load_image_profile() -> None:
    """Have this process's first node use the profile, from a file that goes with the process."""
    if profile := image_profile():
        descriptor = os.memfd_create("fastdds_images.xml")
        os.write(descriptor, profile.encode())
        os.environ[profile_variable()] = f"/proc/self/fd/{descriptor}"

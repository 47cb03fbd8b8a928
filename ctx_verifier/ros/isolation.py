"""Keeps the DDS traffic of a demo, test or benchmark on this machine, and away from other nodes."""

import os
import random
import socket

_FIRST_PORT, _PORTS_PER_DOMAIN = 7400, 250  # fixed by the DDS wire protocol
_DOMAINS = range(20, 101)  # above those that people pick, below the ephemeral ports
_REACHING_OUT = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)
_claims: list[socket.socket] = []


def isolate() -> int:
    """Confine this process and its later children to localhost and an unused domain; return its id.

    Changes `os.environ`, so call it before `rclpy.init`.
    """
    for name in _REACHING_OUT:
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    domain = _claim_domain()
    os.environ["ROS_DOMAIN_ID"] = str(domain)
    return domain


def _claim_domain() -> int:
    """Hold, until exit, a port of a domain's range that DDS does not use, so no two runs meet."""
    for domain in random.SystemRandom().sample(_DOMAINS, len(_DOMAINS)):
        claim = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", _FIRST_PORT + _PORTS_PER_DOMAIN * domain + 9))
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return domain
    raise OSError("every ROS domain id is taken by another demo, test or benchmark")

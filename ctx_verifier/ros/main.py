"""The executable `verifier_node`."""

from __future__ import annotations

import gc
import os
from contextlib import closing
from pathlib import Path

from ctx_verifier.ros.executable import Stopped, run_executable

_FLAT_MEMORY = {
    "FASTRTPS_DEFAULT_PROFILES_FILE": str(Path(__file__).with_name("fastdds_memory.xml")),
    "RMW_FASTRTPS_USE_QOS_FROM_XML": "1",
}


def main(argv: list[str] | None = None) -> int:
    """Run the node until SIGINT or SIGTERM."""
    users_profile = any(map(os.environ.get, [*_FLAT_MEMORY, "FASTDDS_DEFAULT_PROFILES_FILE"]))
    if not users_profile and not Path("DEFAULT_FASTRTPS_PROFILES.xml").exists():
        os.environ.update(_FLAT_MEMORY)
    return run_executable("verifier_node", _serve, argv)


def _serve(stopped: Stopped) -> None:
    from ctx_verifier.ros.node import VerifierNode

    with closing(VerifierNode()) as node:
        gc.freeze()  # a full collection of all that was imported would stall a frame
        node.run(stopped)

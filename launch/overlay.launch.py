"""The verifier, with RViz on its overlay if asked for. A process that fails ends the launch."""

from ctx_verifier.ros.launch_actions import describe


def generate_launch_description():
    return describe(__file__)  # its arguments and nodes are in ctx_verifier/ros/launching.py

"""A camera, a demo detector and the verifier."""

from ctx_verifier.ros.launch_actions import describe


def generate_launch_description():
    return describe(__file__)  # its arguments and nodes are in ctx_verifier/ros/launching.py

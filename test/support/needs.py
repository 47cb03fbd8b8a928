"""What a test may need and a developer may lack. CI lacks nothing, so there it fails instead."""

import os
from importlib import import_module

import pytest

__tracebackhide__ = True  # a skip is reported at the test that asked


def lacking(what):
    """Skip the test, or its whole file when called at the top of one."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}", pytrace=False)
    pytest.skip(f"needs {what}", allow_module_level=True)


def need(*modules):
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            lacking(f"{module} ({error})")


def need_ros():
    need("rclpy", "vision_msgs.msg")

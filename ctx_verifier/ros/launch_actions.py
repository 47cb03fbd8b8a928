"""Hands the arguments and processes of `launching.py` to ROS's `launch`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from ctx_verifier.ros.launching import DEFAULTS, LAUNCH_FILES


def describe(path: str) -> Any:
    """The LaunchDescription of the installed launch file at this path."""
    file, config = LAUNCH_FILES[Path(path).name], Path(path).absolute().parents[1] / "config"

    def nodes(context: Any) -> list[Any]:
        given = context.launch_configurations
        on_exit = {"never": None, "on_failure": _end_on_failure, "always": Shutdown()}
        return [
            Node(
                package=process.package,
                executable=process.executable,
                namespace=given["namespace"] or None,  # launch joins it to one that was pushed
                arguments=list(process.arguments),
                ros_arguments=list(process.ros_arguments),
                output="screen",
                on_exit=on_exit[process.ends_launch],
            )
            for process in file.processes(given, config)
        ]

    arguments = [
        DeclareLaunchArgument(name, default_value=DEFAULTS.get(name, ""), description=text)
        for name, text in file.arguments.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])


def _end_on_failure(event: Any, _context: Any) -> Any:
    return Shutdown(reason=f"{event.process_name} failed") if event.returncode else None

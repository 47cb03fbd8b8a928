"""The verifier, with RViz on its overlay if asked for. A process that fails ends the launch."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    RegisterEventHandler,
    Shutdown,
)
from launch.conditions import IfCondition
from launch.event_handlers import OnProcessExit
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

SHARE = Path(__file__).parents[1]


def end_on_failure(event, _context):
    return Shutdown(reason=f"{event.process_name} failed") if event.returncode else None


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="false", description="Show the overlay"),
            RegisterEventHandler(OnProcessExit(on_exit=end_on_failure)),
            # First: if RViz is not installed, launch fails and leaves earlier nodes running.
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=LaunchConfiguration("namespace", default=""),
                arguments=["-d", str(SHARE / "config" / "overlay.rviz")],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
            IncludeLaunchDescription(str(SHARE / "launch" / "verifier.launch.py")),
        ]
    )

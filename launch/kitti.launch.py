"""Replay a bag or a KITTI sequence through the verifier."""

import re
from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch_ros.actions import Node

TOPICS = ("detections", "image", "camera_info", "label_info")
ARGUMENTS = {
    "drive": "A bag, or KITTI tracking detections (default: a generated street)",
    "sequences": "The sequence to play, if the drive is a folder of them",
    "images": "KITTI's image_02 folder, if it is not next to the detections",
    "image_size": "WIDTHxHEIGHT, for a drive with no images and another camera than KITTI's",
    "topic": "The bag's detections, if it has several",
    "camera_topic": "The bag's images, if it has several cameras",
    "rate": "A factor on the speed of playing (default: 1)",
}


def player(context):
    given = dict(context.launch_configurations)
    # The verifier gets this argument too, so it may be written as the parameter is.
    given["image_size"] = re.sub(r"^\[?(\d+), *(\d+)]?$", r"\1x\2", given["image_size"])
    arguments = [f"--{name.replace('_', '-')}={given[name]}" for name in ARGUMENTS if given[name]]
    node = Node(
        package="ctx_verifier",
        executable="player_node",
        namespace=given["namespace"] or None,
        arguments=arguments + ["--loop"] * IfCondition(given["loop"]).evaluate(context),
        remappings=[(topic, given[topic]) for topic in TOPICS],
        output="screen",
        on_exit=Shutdown(),
    )
    return [node]


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(n, default_value="", description=d)
                for n, d in ARGUMENTS.items()
            ),
            DeclareLaunchArgument("loop", default_value="false", description="Play without end"),
            IncludeLaunchDescription(str(Path(__file__).with_name("overlay.launch.py"))),
            OpaqueFunction(function=player),
        ]
    )

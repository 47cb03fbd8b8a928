"""A camera, a demo detector and the verifier."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch_ros.actions import Node

TOPICS = ("detections", "image", "camera_info")
ARGUMENTS = {
    "camera_node": {
        "source": "A device, a video file or an image folder (default: 0)",
        "fps": "The frame rate of an image folder (default: 10)",
    },
    "detector_node": {
        "detector": "hog (the default), or a Hugging Face detection model",
        "min_score": "The lowest score that the detector publishes (default: 0.3)",
    },
}


def chain(context):
    given = context.launch_configurations
    flags = {"camera_node": ["--loop"] * IfCondition(given["loop"]).evaluate(context)}
    return [
        Node(
            package="ctx_verifier",
            executable=executable,
            namespace=given["namespace"] or None,
            arguments=[f"--{name.replace('_', '-')}={given[name]}" for name in names if given[name]]
            + flags.get(executable, []),
            remappings=[(topic, given[topic]) for topic in TOPICS],
            output="screen",
            on_exit=Shutdown(),
        )
        for executable, names in ARGUMENTS.items()
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for names in ARGUMENTS.values()
                for name, text in names.items()
            ),
            DeclareLaunchArgument("loop", default_value="false", description="Repeat a file"),
            IncludeLaunchDescription(str(Path(__file__).with_name("overlay.launch.py"))),
            OpaqueFunction(function=chain),
        ]
    )

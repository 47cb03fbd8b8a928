"""The verifier behind a detector that is already running."""

import json

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

TOPICS = {
    "detections": "The detector's vision_msgs/Detection2DArray topic",
    "image": "The camera's images, for the overlay (optional)",
    "camera_info": "The camera's sensor_msgs/CameraInfo topic (optional)",
    "label_info": "The detector's vision_msgs/LabelInfo topic (optional)",
}
SETTINGS = {
    "namespace": "The node's namespace; give each camera its own",
    "params_file": "A YAML file of parameters, such as config/kitti.yaml",
    "model": "A model file, in place of the bundled one",
    "class_names": "What numeric class ids mean: coco80, coco91, voc, or names between commas",
}


def verifier(context):
    given = context.launch_configurations
    arguments = ["--params-file", given["params_file"]] if given["params_file"] else []
    # Only what was given, so as not to mask the file; quoted, so that `0008` or `y` stays text.
    for name in ("model", "class_names"):
        if given[name]:
            arguments += ["-p", f"{name}:={json.dumps(given[name], ensure_ascii=False)}"]
    node = Node(
        package="ctx_verifier",
        executable="verifier_node",
        namespace=given["namespace"] or None,
        ros_arguments=arguments,
        remappings=[(topic, given[topic]) for topic in TOPICS],
        output="screen",
    )
    return [node]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=name if name in TOPICS else "", description=text)
        for name, text in (TOPICS | SETTINGS).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=verifier)])

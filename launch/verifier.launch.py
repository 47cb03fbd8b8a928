"""The verifier behind a detector that is already running."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from ctx_verifier.ros.parameters import ROS_SPECS, SPECS, ros_arguments

TOPICS = {
    "detections": "The detector's vision_msgs/Detection2DArray topic",
    "image": "The camera's images: evidence, and what the overlay is drawn on (optional)",
    "camera_info": "The camera's sensor_msgs/CameraInfo topic (optional)",
    "label_info": "The detector's vision_msgs/LabelInfo topic (optional)",
}
SETTINGS = {
    "namespace": "The node's namespace; give each camera its own",
    "params_file": "A YAML file of parameters, such as config/kitti.yaml",
    **{name: spec.description for name, spec in (SPECS | ROS_SPECS).items()},
}


def verifier(context):
    given = context.launch_configurations
    arguments = ["--params-file", given["params_file"]] if given["params_file"] else []
    node = Node(
        package="ctx_verifier",
        executable="verifier_node",
        namespace=given["namespace"] or None,
        ros_arguments=arguments + ros_arguments(given),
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

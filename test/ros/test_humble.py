"""What can be checked of Humble on a later rclpy, as no registry has Humble itself."""

import ast
from importlib import import_module
from pathlib import Path

from support.needs import need_ros

need_ros()

from support.dds import BEST_EFFORT, running_node
from support.streams import BUDGET, assert_answers, drive, verdicts, wire

PACKAGE = Path(__file__).parents[2] / "ctx_verifier"
# Whose attributes count as rclpy's, whatever object they are used on.
CLASSES = """
    node.Node publisher.Publisher subscription.Subscription timer.Timer context.Context
    executors.SingleThreadedExecutor callback_groups.CallbackGroup clock.Clock time.Time
    duration.Duration parameter.Parameter qos.QoSProfile qos.QoSPolicyKind qos.ReliabilityPolicy
    qos.DurabilityPolicy topic_endpoint_info.TopicEndpointInfo impl.rcutils_logger.RcutilsLogger
"""
# Each was found in rclpy 3.3.15, on its `humble` branch. Look there before adding one.
IN_HUMBLE = """
    BEST_EFFORT Clock(clock_type) DEPTH DURABILITY Duration(seconds)
    PublisherEventCallbacks(use_default_callbacks) QoSProfile(depth) QoSProfile(durability)
    QoSProfile(reliability) RELIABILITY RELIABLE SubscriptionEventCallbacks(use_default_callbacks)
    TRANSIENT_LOCAL VOLATILE add_node add_on_set_parameters_callback callback count_publishers
    create_node create_node(automatically_declare_parameters_from_overrides) create_node(cli_args)
    create_node(enable_rosout) create_node(namespace) create_node(start_parameter_services)
    create_publisher create_publisher(event_callbacks) create_publisher(qos_overriding_options)
    create_subscription create_subscription(callback_group) create_subscription(event_callbacks)
    create_subscription(raw) create_timer create_timer(clock) declare_parameter depth destroy_node
    destroy_publisher destroy_subscription durability endpoint_gid error get_clock
    get_fully_qualified_name get_logger
    get_name get_namespace get_parameter get_parameters_by_prefix get_publishers_info_by_topic
    get_subscription_count get_subscriptions_info_by_topic handle has_parameter info init init(args)
    init(signal_handler_options) name now publish publishers qos_profile
    rclpy.callback_groups.ReentrantCallbackGroup rclpy.clock.Clock rclpy.clock.ClockType
    rclpy.duration.Duration rclpy.exceptions.ParameterException
    rclpy.executors.SingleThreadedExecutor rclpy.node.PublisherEventCallbacks
    rclpy.node.SubscriptionEventCallbacks rclpy.qos.DurabilityPolicy rclpy.qos.QoSCompatibility
    rclpy.qos.QoSPolicyKind rclpy.qos.QoSProfile rclpy.qos.ReliabilityPolicy
    rclpy.qos.qos_check_compatible rclpy.qos_overriding_options.QoSOverridingOptions
    rclpy.serialization.deserialize_message rclpy.signals.SignalHandlerOptions
    rclpy.subscription.Subscription reliability reset resolve_topic_name shutdown spin_once
    spin_once(timeout_sec) take_message to_msg topic_name topic_type undeclare_parameter value
    wait_for_all_acked warning context msg_type
    rclpy.impl.implementation_singleton.rclpy_implementation
"""
# These are not rclpy's.
NAMESAKES = {
    "_depth",
    "bit_length",
    "from_bytes",
    "log",
    "node",
    "publish(is_frame)",
    "time",
    "to_bytes",
}


def rclpy_names(source):
    """What a module imports from rclpy, the attributes of it that it uses, and their keywords."""
    attributes = {"take_message", *dir(import_module("rclpy"))}
    for path in CLASSES.split():
        module, _, name = path.rpartition(".")
        attributes.update(dir(getattr(import_module(f"rclpy.{module}"), name)))
    nodes = list(ast.walk(ast.parse(source)))
    names = set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rclpy"):
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
            attributes.update(alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and node.attr in attributes:
            names.add(node.attr)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if (name := ast.unparse(call.func).rpartition(".")[2]) in attributes:
            names.update(f"{name}({keyword.arg})" for keyword in call.keywords if keyword.arg)
    return {name for name in names if not name.startswith("__")}


def test_only_what_humble_has_is_used():
    files = [*PACKAGE.glob("ros/*.py"), *PACKAGE.glob("demo/*.py")]
    used = set().union(*(rclpy_names(file.read_text()) for file in files))
    assert used - set(IN_HUMBLE.split()) - NAMESAKES == set()


def test_the_check_sees_an_import_a_method_and_a_keyword():
    source = "from rclpy.event_handler import X; a.get_subscription_count(); n.create_timer(auto=0)"
    expected = {"rclpy.event_handler.X", "get_subscription_count", "create_timer(auto)"}
    assert rclpy_names(source) >= expected


AS_ON_HUMBLE = """
import sys, vision_msgs.msg
from ctx_verifier.ros import main
del vision_msgs.msg.LabelInfo  # as in vision_msgs 4.0
sys.exit(main.main())
"""


def test_without_label_info_each_message_is_answered_once_and_timed(dds):
    settings = {"max_recall_loss": BUDGET, "max_delay": 0.5}
    with running_node(dds, program=["-c", AS_ON_HUMBLE], **settings) as node:
        loose = node.connect(BEST_EFFORT)
        for number, frame in enumerate(drive()):
            node.ask(wire(frame), publisher=loose if number % 2 else None)
        node.peer.spin(0.3)
        assert_answers(node.verified, verdicts(drive()))
        publisher, data = node.connect(), wire(drive()[0])
        node.status(
            lambda _, values: int(values["late"]) > 0,
            lambda: [publisher.publish(data) for _ in range(500)],
        )

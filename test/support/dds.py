"""The node as a real process, and a peer that talks to it over real DDS."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from vision_msgs.msg import Detection2DArray

from ctx_verifier.messages import cdr
from ctx_verifier.ros.main import isolate

RELIABLE = QoSProfile(depth=5000)
BEST_EFFORT = QoSProfile(depth=5000, reliability=ReliabilityPolicy.BEST_EFFORT)
PATIENCE = 60  # only ever spent by a failing test

_numbers = itertools.count()


def parse(data):
    return deserialize_message(data, Detection2DArray)


def node_command(*arguments, program=("-m", "ctx_verifier.ros"), **parameters):
    settings = [part for name, value in parameters.items() for part in ("-p", f"{name}:={value}")]
    return [sys.executable, *program, "--ros-args", *settings, *arguments]


def failed_start(*arguments, **parameters):
    """The one line with which the node refuses to start."""
    command = node_command(*arguments, **parameters)
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 1 and len(run.stderr.splitlines()) == 1, run.stderr
    return run.stderr


class Peer:
    """A node of the test's own. `heard[topic]` lists what it has received."""

    def __init__(self, context):
        self.node = rclpy.create_node(f"peer_{next(_numbers)}", context=context)
        self.heard = defaultdict(list)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)

    def listen(self, kind, topic, qos=RELIABLE, raw=False):
        heard = self.heard[topic]
        return self.node.create_subscription(kind, topic, lambda m: heard.append(m), qos, raw=raw)

    def publisher(self, kind, topic, qos=RELIABLE):
        """A publisher that somebody already listens to."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.until(publisher.get_subscription_count)
        self.spin(0.1)  # the other side matches a moment later
        return publisher

    def until(self, condition, each=None):
        """Spin until `condition()` gives something, calling `each()` ten times a second."""
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "timed out"
            if each:
                each()
                self.spin(0.1)
            else:
                self._executor.spin_once(timeout_sec=0.02)
        return result

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline)

    def call(self, kind, service, request):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        # A server that has yet to discover this client drops its response, so ask again.
        futures = []

        def ask():
            futures.append(client.call_async(request))
            deadline = time.monotonic() + 2
            self.until(lambda: futures[-1].done() or time.monotonic() > deadline)

        self.spin(0.1)
        answered = self.until(lambda: [future for future in futures if future.done()], ask)
        self.node.destroy_client(client)
        return answered[0].result()

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()


class RunningNode:
    """A verifier process in a namespace of its own, with a peer connected to it."""

    def __init__(self, peer, process, namespace, log, kind=Detection2DArray):
        self.peer, self.process, self.namespace, self._log = peer, process, namespace, log
        self.name = f"{namespace}/ctx_verifier"
        self._input = None
        self._listen(kind)
        peer.listen(DiagnosticArray, "/diagnostics")
        self._await_outputs()

    def change_type(self, kind):
        """Publish another type, and listen to the outputs once they have it too."""
        for output in self._outputs:
            self.peer.node.destroy_subscription(output)
        self._kind = kind
        self._input = self.connect()
        self._listen(kind)
        self._await_outputs()
        self.status()

    def _listen(self, kind):
        topics = [f"{self.name}/{topic}" for topic in ("detections", "rejected")]
        self._kind, self._outputs = kind, [self.peer.listen(kind, t, raw=True) for t in topics]
        self.verified, self.rejected = (self.peer.heard[topic] for topic in topics)

    def _await_outputs(self):
        outputs = self._outputs
        self.peer.until(lambda: self.alive() and all(o.get_publisher_count() for o in outputs))
        # The node may find our subscriptions much later than we find its publishers. It learns of
        # them in order, so once a report arrives, no answer can go out to nobody.
        self.status()

    def alive(self):
        assert self.process.poll() is None, self.log()
        return True

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def connect(self, qos=RELIABLE):
        return self.peer.publisher(self._kind, f"{self.namespace}/detections", qos)

    def ask(self, *messages, publisher=None):
        """Publish bytes or messages in one burst; return their verified and rejected bytes."""
        if publisher is None:
            publisher = self._input = self._input or self.connect()
        start = len(self.verified)
        for message in messages:
            publisher.publish(message)
        end = start + len(messages)
        self.peer.until(lambda: self.alive() and min(len(self.verified), len(self.rejected)) >= end)
        return self.verified[start:], self.rejected[start:]

    def last_scores(self):
        return cdr.decode(self.verified[-1]).scores

    def status(self, condition=lambda status, values: True, each=None):
        """The first diagnostic status from now on that meets a condition, and its values."""
        reports = self.peer.heard["/diagnostics"]
        reports.clear()

        def found():
            for status in (status for report in reports for status in report.status):
                values = {pair.key: pair.value for pair in status.values}
                if f"/{status.name}".startswith(self.name) and condition(status, values):
                    return status, values
            return not self.alive()

        return self.peer.until(found, each)

    def says(self, words, each=None):
        return self.status(lambda status, _: words in status.message, each)[0]

    def set(self, name, value):
        request = SetParameters.Request(
            parameters=[Parameter(name, value=value).to_parameter_msg()]
        )
        return self.peer.call(SetParameters, f"{self.name}/set_parameters", request).results[0]


@contextmanager
def private_dds():
    """An rclpy context in a localhost-only domain, which processes started inside it share."""
    before = os.environ.copy()
    isolate()
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield context
    finally:
        context.shutdown()
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def running_node(
    context, *arguments, env=None, namespace=None, kind=Detection2DArray, **parameters
):
    """Start the node with parameters, and check at the end that it exits cleanly on SIGINT."""
    namespace = namespace or f"/camera_{next(_numbers)}"
    command = node_command("-r", f"__ns:={namespace}", *arguments, **parameters)
    peer = Peer(context)
    with tempfile.TemporaryFile("a+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
        try:
            node = RunningNode(peer, process, namespace, log, kind)
            yield node
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 0, node.log()
            assert "Traceback" not in node.log(), node.log()
        finally:
            process.kill()
            process.wait()
            peer.close()

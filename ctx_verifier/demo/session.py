"""One run of the demo: start the processes, record their work, and end them."""

from __future__ import annotations

import ctypes
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import rclpy
from rclpy.signals import SignalHandlerOptions
from tqdm import tqdm

from ctx_verifier.demo.panels import draw_comparison
from ctx_verifier.demo.recorder import DIAGNOSTICS, Recorder, Shot
from ctx_verifier.demo.tally import Tally
from ctx_verifier.demo.transcript import Transcript
from ctx_verifier.demo.video import Video, show
from ctx_verifier.errors import InputError
from ctx_verifier.messages.stream import DetectionStream
from ctx_verifier.regions import Region
from ctx_verifier.ros.main import isolate, profile_variable

_GRACE_SECONDS = 3.0  # for a process to end before it is killed
_PR_SET_PDEATHSIG = 1

_PROFILE = "config/fastdds_big_images.xml"
_SHARED_MEMORY = Path("/dev/shm")
_PROFILE_NEEDS_BYTES = 256 << 20

_log = logging.getLogger(__name__)


class Command(NamedTuple):
    """A process to start: what errors call it, and the arguments of `python -m`."""

    name: str
    arguments: Sequence[str]


class Child:
    """A process of the demo. None outlives it."""

    def __init__(self, command: Command, ros_arguments: Sequence[str]) -> None:
        self.name = command.name
        self._stderr = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", *command.arguments, *ros_arguments, "--disable-stdout-logs"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._stderr,
            start_new_session=True,  # Ctrl-C is for the demo, which then ends its children
            preexec_fn=_end_with_parent,
        )

    @property
    def status(self) -> int | None:
        """The exit status; None while it runs."""
        return self._process.poll()

    def failure(self) -> str:
        """Why it has ended, in one line."""
        status = self.status or 0
        if status < 0:
            return f"the {self.name} was ended by {signal.Signals(-status).name}"
        self._stderr.seek(0)
        last_line = self._stderr.read().strip().rpartition("\n")[2]
        if error := last_line.partition(": error: ")[2]:  # as `run_executable` ends
            return error
        return f"the {self.name} ended with status {status}: {last_line}".removesuffix(": ")

    def close(self) -> None:
        """End it: by asking, and then by force, along with any process that it has started."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        if self.status is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._stderr.close()


def _end_with_parent() -> None:
    """A demo that is killed cannot clean up, and must not leave a camera running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


@dataclass(frozen=True)
class Plan:
    """What to run.

    commands: the verifier, then any detector, then the source.
    stream: reads the detections as the verifier does.
    regions: the camera's ignore regions, to be drawn.
    image_listeners: how many of the commands take the images on `image_topic`.
    frames: how many will be played; None for a camera, which the user may stop at any time.
    timeout, start_timeout: the seconds that a frame, and the first frame, may take.
    """

    title: str
    commands: Sequence[Command]
    stream: DetectionStream
    regions: Sequence[Region]
    image_topic: str
    image_listeners: int
    frames: int | None
    timeout: float
    start_timeout: float
    window: bool
    progress: bool


class FrameCounts(NamedTuple):
    """How many frames the source sent, the verifier answered, and the video holds."""

    sent: int
    answered: int
    drawn: int


def record(plan: Plan, transcript: Transcript, tally: Tally, video_path: Path) -> FrameCounts:
    """Run the plan, handing its boxes to the transcript and the tally, and draw them in a video."""
    video = Video(video_path)
    with ExitStack() as stack:
        stops = stack.enter_context(_stop_requests())

        def draw(shot: Shot) -> None:
            sides = tally.add(shot.verdict)
            picture = draw_comparison(
                shot.image, shot.camera, shot.verdict, sides, tally, plan.title, plan.regions
            )
            video.add(picture, shot.seconds)
            if plan.window and not show(picture):
                stops.append(signal.SIGINT)

        isolate()
        _make_room_for_images()
        # A robot on this machine may happen to use the domain: keep off its topics.
        apart = ["--ros-args", "-r", f"__ns:=/ctx_verifier_demo_{os.getpid()}"]
        apart += ["-r", f"/diagnostics:={DIAGNOSTICS}"]
        children = [stack.enter_context(closing(Child(each, apart))) for each in plan.commands]
        rclpy.init(args=apart, signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        recorder = Recorder(
            transcript, draw, plan.stream, plan.image_topic, plan.image_listeners + 1
        )
        stack.callback(recorder.close)
        _watch(plan, children, recorder, lambda: bool(stops))
        recorder.await_diagnostics()

    if stops and (plan.frames is not None or not video.frames):
        raise KeyboardInterrupt
    if not video.frames:
        raise InputError("; ".join(["the source sent no frame", *recorder.problems]))
    video.close()
    for problem in recorder.problems:
        _log.warning("%s", problem)
    return FrameCounts(recorder.sent, recorder.answered, video.frames)


def _make_room_for_images() -> None:
    """With Fast DDS's default buffers, some images come too late for the verifier.

    The profile is in the checkout or the install prefix. It does not fit in Docker's /dev/shm.
    """
    if _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free > _PROFILE_NEEDS_BYTES:
        roots = Path(__file__).parents
        places = [roots[2] / _PROFILE, *(root / "share/ctx_verifier" / _PROFILE for root in roots)]
        if profile := next(filter(Path.is_file, places), None):
            os.environ[profile_variable()] = str(profile)


def _watch(
    plan: Plan, children: Sequence[Child], recorder: Recorder, stopped: Callable[[], bool]
) -> None:
    """Listen until the source has finished. Raises InputError if a child fails or stalls."""
    source = children[-1]
    patience, since = plan.start_timeout, time.monotonic()
    with tqdm(total=plan.frames, unit="frame", leave=False, disable=not plan.progress) as bar:
        while not stopped() and source.status != 0:
            answered = recorder.answered
            recorder.listen()
            if recorder.answered > answered:
                patience, since = plan.timeout, time.monotonic()
                bar.update()
            for child in children:
                if child.status is not None and (child.status or child is not source):
                    raise InputError(child.failure())
            if time.monotonic() - since > patience:
                raise InputError(_stall(children, recorder, patience))
    if not stopped() and recorder.answered < (plan.frames or 0):
        raise InputError(f"the {source.name} ended at frame {recorder.answered} of {plan.frames}")


def _stall(children: Sequence[Child], recorder: Recorder, seconds: float) -> str:
    verifier, *upstream = children
    if recorder.sent > recorder.answered:
        silent = f"the {verifier.name} did not answer frame {recorder.sent}"
    elif recorder.sent:
        names = " or the ".join(child.name for child in upstream)
        silent = f"the {names} sent nothing after frame {recorder.sent}"
    else:
        silent = f"the {', '.join(child.name for child in children)} and recorder did not connect"
    return "; ".join([f"{silent} within {seconds:g} s (see --timeout)", *recorder.problems[-1:]])


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """The signals received: an exception in the middle of a take would leave rclpy broken."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda caught, _: received.append(caught))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

"""One run of the demo: start the processes, record their work, and end them."""

from __future__ import annotations

import logging
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions
from tqdm import tqdm

from ctx_verifier.demo.children import Child
from ctx_verifier.demo.recorder import Recorder
from ctx_verifier.demo.transcript import Transcript
from ctx_verifier.demo.video import Video, show, with_banner
from ctx_verifier.errors import InputError
from ctx_verifier.formats.read_options import with_options
from ctx_verifier.images.overlay import Pixels
from ctx_verifier.ros.isolation import isolate
from ctx_verifier.ros.main import profile_variable

# The node's remarks on a source that is not up yet, or that waits for a slow detector.
_EXPECTED = ("the overlay needs images", "no image arrives")

_PROFILE = "config/fastdds_big_images.xml"
_SHARED_MEMORY = Path("/dev/shm")
_PROFILE_NEEDS_BYTES = 256 << 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What to run.

    commands: the name, module and arguments of the verifier, then any detector, then the source.
    frames: how many will be played; None for a camera, which the user may stop at any time.
    timeout, start_timeout: the seconds that a frame, and the first frame, may take.
    """

    title: str
    commands: Sequence[tuple[str, str, Sequence[str]]]
    frames: int | None
    timeout: float
    start_timeout: float
    window: bool
    progress: bool


def record(plan: Plan, transcript: Transcript, video_path: Path) -> tuple[int, int, int]:
    """Run the plan; return the number of frames that were sent, answered and drawn."""
    video = Video(video_path)
    with ExitStack() as stack:
        stops = stack.enter_context(_stop_requests())

        def draw(overlay: Pixels, stamp: float) -> None:
            picture = with_banner(overlay, plan.title)
            video.add(picture, stamp)
            if plan.window and not show(picture):
                stops.append(signal.SIGINT)

        isolate()
        _make_room_for_images()
        # A robot on this machine may happen to use the domain: keep off its topics.
        apart = ["--ros-args", "-r", f"__ns:=/ctx_verifier_demo_{os.getpid()}"]
        children = [
            stack.enter_context(closing(Child(name, module, [*arguments, *apart])))
            for name, module, arguments in plan.commands
        ]
        rclpy.init(args=apart, signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        recorder = stack.enter_context(closing(Recorder(transcript.add, draw, len(children) - 1)))
        _watch(plan, children, recorder, lambda: bool(stops))
        warnings = [text for text in children[0].warnings() if not text.startswith(_EXPECTED)]

    if stops and (plan.frames is not None or not video.frames):
        raise KeyboardInterrupt
    if not video.frames:
        raise InputError(f"the verifier drew no overlay: {'; '.join(warnings) or 'no image came'}")
    video.close()
    for warning in warnings:
        _log.warning("%s", with_options(warning))
    return recorder.sent, recorder.answered, video.frames


def _make_room_for_images() -> None:
    """With Fast DDS's default buffers, some images come too late to be drawn on.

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
    causes = [text for text in verifier.warnings() if not text.startswith(_EXPECTED)]
    return "; ".join([f"{silent} within {seconds:g} s (see --timeout)", *causes[-1:]])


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

"""The `ctx-verifier` command: picks a subcommand, and turns bad input into one line."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import NoReturn

from ctx_verifier import __version__
from ctx_verifier.errors import InputError, what_is_missing

COMMANDS = {
    "train": "fit a model to labelled detections",
    "verify": "rescore and prune detections, and write them in the same format",
    "evaluate": "score detections against labels, raw and verified",
    "review": "write a page that shows what the verifier does, and takes your marks",
    "demo": "play a drive or a camera through the node, and record a video",
    "bag": "turn a KITTI, MOT or YOLO sequence into a ROS 2 bag",
    "inspect": "show what a model holds, and its validation figures",
    "adapt": "fit a model to your camera and detector, without labels",
    "build": "train an appearance network and a model around it, from a recipe of data sets",
    "retrieve": "find the pairs of boxes that are arranged like a given pair",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    # The matrices are small, so a BLAS thread pool costs more than it saves.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    args = _parser(words).parse_args(words)
    log, handler = logging.getLogger("ctx_verifier"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    log.addHandler(handler)
    try:
        with _unwinding_on_signals():
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on exit, which would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(f"ctx-verifier: error: {_one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        log.removeHandler(handler)
    return 0


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP exit by an exception, as Ctrl-C does, which removes partial output."""
    # One that is ignored, as under nohup, stays ignored.
    fatal = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]

    def stop(caught: int, _: object) -> None:
        for number in fatal:  # a second signal must not cut the clean-up short
            signal.signal(number, lambda *_: None)
        sys.exit(128 + caught)

    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _parser(words: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ctx-verifier",
        description="Verify any 2D detector's boxes by how well they fit their context.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # Only the chosen command is imported, for a quick start.
            module = import_module(f"ctx_verifier.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _one_line(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return what_is_missing(error)
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return " ".join(str(error).splitlines())

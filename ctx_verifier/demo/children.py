"""The processes that the demo starts. None outlives it."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress

_GRACE_SECONDS = 3.0
_PR_SET_PDEATHSIG = 1
_WARNING, _ERROR = "WARN: ", ": error: "


class Child:
    """A module of this package as a process of its own, with its output kept out of sight."""

    def __init__(self, name: str, module: str, arguments: Sequence[str]) -> None:
        self.name = name
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"ctx_verifier.{module}", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=os.environ
            | {
                "RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity}: {message}",
                "RCUTILS_COLORIZED_OUTPUT": "0",
            },
            start_new_session=True,  # Ctrl-C is for the demo, which then ends its children
            preexec_fn=_end_with_parent,
        )

    @property
    def status(self) -> int | None:
        """The exit status; None while it runs."""
        return self._process.poll()

    def failure(self) -> str:
        """Why it has ended, in one line."""
        lines, status = self._lines(), self.status or 0
        if status < 0:
            return f"the {self.name} was ended by {signal.Signals(-status).name}"
        for line in reversed(lines):
            if _ERROR in line:
                return line.partition(_ERROR)[2]
        return f"the {self.name} ended with status {status}" + (f": {lines[-1]}" if lines else "")

    def warnings(self) -> list[str]:
        """What it has logged as a warning."""
        return [line.removeprefix(_WARNING) for line in self._lines() if line.startswith(_WARNING)]

    def close(self) -> None:
        """End it: by asking, and then by force, along with any process that it has started."""
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        if self.status is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._log.close()

    def _lines(self) -> list[str]:
        self._log.seek(0)
        return [line.strip() for line in self._log if line.strip()]


def _end_with_parent() -> None:
    """A demo that is killed cannot clean up, and must not leave a camera running."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)

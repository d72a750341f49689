"""Keeping a running study's report current, in a process that yields to the training."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_LEAST_SECONDS, _PAUSE = 45, 20
"""After a report, the next waits this long, and `_PAUSE` times the CPU time that it took."""


class LiveReport:
    def __init__(self, folder: Path) -> None:
        self.is_outdated = True
        self._command = [sys.executable, "-P", "-m", "harness", "report", "--", str(folder)]
        self._writer: psutil.Popen | None = None
        # The first comes early, though not for a study that takes seconds.
        self._idle_since, self._cost = time.monotonic() - _LEAST_SECONDS * 2 / 3, 0.0

    def renew_if_due(self) -> None:
        if self._writer and self._writer.poll() is None:
            with suppress(psutil.Error):
                self._cost = sum(self._writer.cpu_times()[:2])
            self._idle_since = time.monotonic()
        elif self.is_outdated and time.monotonic() - self._idle_since >= self._pause:
            quiet, self.is_outdated = subprocess.DEVNULL, False
            self._writer = psutil.Popen(self._command, stdin=quiet, stdout=quiet, stderr=quiet)
            self._idle_since = time.monotonic()
            with suppress(psutil.Error):
                self._writer.nice(max(self._writer.nice(), 5))

    def close(self) -> None:
        """It must not write over the last report. An interrupt lets it remove its drafts."""
        if self._writer and self._writer.poll() is None:
            with suppress(psutil.Error):
                self._writer.send_signal(signal.SIGINT)
            self._writer.wait()

    @property
    def _pause(self) -> float:
        return max(_LEAST_SECONDS, _PAUSE * self._cost)

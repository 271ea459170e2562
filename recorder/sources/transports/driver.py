"""A transport whose driver runs in a process of its own, so that its hang or crash is only an outage."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress

from recorder.errors import RecorderError
from recorder.meta.profile.rig import Source
from recorder.sources.transports.base import Received, Transport
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.inbox import Inbox
from recorder.sources.transports.zeromq import Socket

# Not `-m`, which would import from the user's folder, and that may hold anything.
_MAIN = (
    "import sys; sys.path[:] = sys.argv[5:]; "
    "from recorder.sources.transports.driver_process import main; main(*sys.argv[1:5])"
)
_START_S = 30  # for Python and the driver's imports, on a small computer that is busy
_STOP_S = 1


class DriverTransport(Transport):
    """A `Transport` whose driver runs in a process of its own, so that it may wait, hang or crash.

    Subclasses write `drive`. The class must be importable by its module and name.
    """

    pollable: Socket
    RETRY_S = 3  # the wait before a restart, since a new process costs almost a second of CPU
    HUNG_AFTER_S = 5.0  # the driver is killed after this long without a call of `outbox.send` or `outbox.alive`

    @classmethod
    @abstractmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        """Runs in the driver's process: opens the device, and gives its messages to `outbox` for ever. It may wait.

        If it raises, the operator is warned once, and it is called again twice a second. The text of a RecorderError
        is shown as it is. Release the device in `finally` or `with`, which also run when the recorder ends.
        """

    def __init__(self, source: Source, has_images: bool) -> None:
        self._inbox, kind = Inbox(has_images), type(self)
        self.pollable = self._inbox.socket
        try:
            name, address = f"{kind.__module__}:{kind.__qualname__}", self._inbox.listen()
            arguments = [name, source.model_dump_json(), address, str(int(has_images))]
            self._process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, *arguments, *sys.path],
                bufsize=0,
                stdin=subprocess.PIPE,  # never written: the driver ends when this pipe closes
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
        except BaseException:
            self._inbox.close()
            raise
        self._printed = b""
        self._drain = threading.Thread(target=self._keep_last_output, daemon=True)
        self._drain.start()
        self._deadline = time.monotonic() + _START_S

    def receive(self, now: Callable[[], int], at_most: int) -> list[Received]:
        messages = self._inbox.take(now, at_most)
        if self._inbox.was_heard:
            self._deadline = time.monotonic() + self.HUNG_AFTER_S
        else:
            self._require_running()
        if not messages:
            self._inbox.raise_failure()
        return messages

    def close(self) -> None:
        self._inbox.close()
        self._process.terminate()
        threading.Thread(target=self._reap).start()  # Python waits for this thread before it exits

    def _require_running(self) -> None:
        if (status := self._process.poll()) is not None:
            last_line = self._printed.decode(errors="replace").strip().rpartition("\n")[2]
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            said = "".join(filter(str.isprintable, last_line)).rstrip(".")
            raise RecorderError(f"its driver stopped: {how}" + (f", after printing: {said}" if said else ""))
        if time.monotonic() > self._deadline:
            self._process.kill()
            raise RecorderError("its driver does not answer")

    def _keep_last_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while chunk := output.read(65536):
                self._printed = (self._printed + chunk)[-200:]

    def _reap(self) -> None:
        assert self._process.stdin
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_S)
        self._process.kill()
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the kernel cannot be killed
            self._process.wait(_STOP_S)

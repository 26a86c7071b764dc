"""A kernel in its own process and temporary folder, under a time and a memory limit.

This contains accidents, not attacks: the code runs with the rights of whoever grades.
"""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from rlcourse.classroom.lessons import own_kernel

_MOST_REPLY = 50_000_000  # bytes
_SETTINGS = {
    "RLCOURSE_MAX_STEPS": "200",  # in case an answer depends on a run
    "MPLBACKEND": "agg",
    **dict.fromkeys(("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
}


class Stopped(Exception):
    """The kernel is gone. The message says why."""


class Sandbox:
    def __init__(
        self, client: NotebookClient, folder: Path, megabytes: float, stop: threading.Event
    ):
        self.client, self.folder, self.megabytes, self.stop = client, folder, megabytes, stop
        manager: Any = client.km
        self.process = psutil.Process(manager.provisioner.pid)
        self.family = {self.process}
        self.reason = ""

    def ask(self, seconds: float, *request: Any) -> Any:
        """Have `in_kernel.serve` carry out a request. Raises Stopped if that ends the kernel."""
        reply, done = self.folder / "reply", threading.Event()
        reply.unlink(missing_ok=True)
        (self.folder / "request").write_bytes(cloudpickle.dumps(request))
        module = "__import__('importlib').import_module('rlcourse.classroom.grading.in_kernel')"
        cell = self.client.nb.cells[0] = new_code_cell(
            f"{module}.serve({str(self.folder)!r}, globals())"
        )
        watch = threading.Thread(target=self._watch, args=(seconds, done))
        watch.start()
        try:
            self.client.execute_cell(cell, 0, store_history=False)
            if reply.stat().st_size > _MOST_REPLY:
                raise Stopped("returned far too large a result")
            return json.loads(reply.read_text())
        except (DeadKernelError, OSError, ValueError, RecursionError):
            raise Stopped(self.reason or "ended or crashed the Python process") from None
        finally:
            done.set()
            watch.join()

    def kill(self) -> None:
        self._find_children()
        for process in self.family:
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _watch(self, seconds: float, done: threading.Event) -> None:
        deadline, reason, looks = time.monotonic() + seconds, "", 0
        while not reason and not done.wait(0.05):
            if looks % 5 == 0:  # seldom, since it reads the whole table of processes
                self._find_children()
            looks += 1
            if time.monotonic() > deadline or self.stop.is_set():
                reason = f"ran for more than {seconds:g} s; is there an endless loop?"
            elif self._memory() > self.megabytes * 1e6:
                reason = f"used more than {self.megabytes:g} MB of memory"
        if reason:
            self.reason = reason
            self.kill()

    def _find_children(self) -> None:
        with contextlib.suppress(psutil.Error):
            self.family.update(self.process.children(recursive=True))

    def _memory(self) -> int:
        total = 0
        for process in self.family:
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total


@contextlib.contextmanager
def sandbox(megabytes: float, stop: threading.Event) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory(prefix="rlcourse-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "work").mkdir()
        manager = own_kernel()
        if os.name == "posix":  # kernels that start together could otherwise pick the same port
            manager.transport, manager.ip = "ipc", str(folder / "k")
        notebook = new_notebook(cells=[new_code_cell()])
        client = NotebookClient(notebook, km=manager, timeout=None, allow_errors=True)
        client.startup_timeout, client.shutdown_kernel, client.log.disabled = 300, "immediate", True
        quiet: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        with client.setup_kernel(
            cwd=folder / "work", env=os.environ | _SETTINGS, cleanup_kc=True, **quiet
        ):
            box = Sandbox(client, folder, megabytes, stop)
            try:
                yield box
            finally:
                box.kill()

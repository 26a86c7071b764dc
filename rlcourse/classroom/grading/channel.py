"""Messages between the grader and a submission's process.

Requests are pickles. Replies are JSON, since students' code is not trusted.
"""

import contextlib
import json
import queue
import threading
from typing import IO, Any

_MOST_REPLY = 50_000_000  # bytes


class Stopped(Exception):
    """The submission's process is gone. The message says why."""


class Channel:
    """The grader's end. A thread uses the pipes, so that a stuck process cannot hold it up."""

    def __init__(self, asking: IO[bytes], listening: IO[bytes]) -> None:
        self.requests = queue.SimpleQueue[bytes]()
        self.replies = queue.SimpleQueue[Any]()
        threading.Thread(target=self._exchange, args=(asking, listening), daemon=True).start()

    def close(self) -> None:
        self.requests.put(b"")

    def _exchange(self, asking: IO[bytes], listening: IO[bytes]) -> None:
        why = "ended or crashed the Python process"
        with contextlib.suppress(OSError, ValueError, RecursionError), asking, listening:
            try:
                while request := self.requests.get():
                    send(asking, request)
                    self.replies.put(json.loads(receive(listening, _MOST_REPLY)))
            except OverflowError:
                why = "returned far too large a result"
        self.replies.put(Stopped(why))


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8) + message)
    stream.flush()


def receive(stream: IO[bytes], most: float = float("inf")) -> bytes:
    """Empty if the other side has gone."""
    if (size := int.from_bytes(stream.read(8))) > most:
        raise OverflowError(size)
    return stream.read(size)

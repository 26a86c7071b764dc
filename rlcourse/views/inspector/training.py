"""The kernel's side of the buttons that train."""

import asyncio
import contextlib
import warnings
from typing import Any


class Training:
    """Joins an inspector to a trainer: a press advances the trainer, and any advance is shown."""

    def __init__(self, inspector: Any, trainer: Any) -> None:
        self._inspector, self._trainer = inspector, trainer
        self._due: asyncio.Handle | None = None
        self._answers = 0  # so that the browser hears of a press even if nothing else has changed
        inspector.on_msg(self._pressed)
        trainer.listeners.append(self._show_soon)
        self._show()

    def close(self) -> None:
        if self._due:
            self._due.cancel()
        with contextlib.suppress(ValueError):
            self._trainer.listeners.remove(self._show_soon)

    def _pressed(self, _: object, message: Any, buffers: object) -> None:
        if not isinstance(message, dict) or "train" not in message:
            return
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                self._trainer.advance(updates=message["train"], worker=message.get("worker"))
                trouble = [str(w.message) for w in caught if issubclass(w.category, UserWarning)]
                if not self._trainer.run.updates.rows:
                    trouble.append("No update was recorded. Train longer, without record=False.")
            except KeyboardInterrupt:
                trouble = ["Interrupted."]
            except Exception as error:  # raised in a widget's callback, it would be hidden
                trouble = [f"{type(error).__name__}: {error}"]
        self._show(*trouble[:1])

    def _show_soon(self) -> None:
        """Once the cell has ended, so that a loop of small advances pays for one redraw."""
        try:
            self._due = self._due or asyncio.get_running_loop().call_later(0.05, self._show)
        except RuntimeError:  # not in a notebook
            self._show()

    def _show(self, trouble: str = "") -> None:
        if self._due:
            self._due.cancel()
        self._due, self._answers, trainer = None, self._answers + 1, self._trainer
        fields = ("number", "version", "staleness", "status")
        with self._inspector.hold_sync():
            self._inspector.follow(trainer.run)
            self._inspector._training = {
                "answers": self._answers,
                "steps": trainer.run.steps,
                "finished": bool(trainer.finished),
                "workers": [{name: getattr(w, name) for name in fields} for w in trainer.workers],
                "trouble": trouble,
            }

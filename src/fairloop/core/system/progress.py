"""How long work reports its progress, without knowing who is watching."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, task: str, done: float, total: float | None) -> None:
        """`done` of `total` units of `task` are finished; `total` is None where it is unknown."""


def silent(task: str, done: float, total: float | None) -> None:
    """The progress of a run that nobody watches."""

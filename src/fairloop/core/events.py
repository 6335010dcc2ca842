"""Plays with their times, and those that a simulation replays."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix


def seconds_at(day: date) -> float:
    """The Unix time at which the day begins, in UTC."""
    return datetime.combine(day, time(), UTC).timestamp()


def day_of(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))


class Events(NamedTuple):
    """In the order of listener, item and time."""

    listeners: np.ndarray
    items: np.ndarray
    plays: np.ndarray
    times: np.ndarray  # in Unix seconds

    def only(self, wanted: np.ndarray) -> Events:
        return Events(*(column[wanted] for column in self))

    def matrix(self, shape: tuple[int, int]) -> csr_matrix:
        """Listeners by items, with each pair's plays added up."""
        return csr_matrix((self.plays, (self.listeners, self.items)), shape)

    def is_first(self) -> np.ndarray:
        """Flags the earliest event of each pair."""
        return (np.diff(self.listeners, prepend=-1) != 0) | (np.diff(self.items, prepend=-1) != 0)


@dataclass(frozen=True, eq=False)
class Replay:
    """The real plays around a date. Period 0 is all that came before it, and period r comes before round r."""

    events: Events
    shape: tuple[int, int]  # listeners and items
    periods: np.ndarray  # of each event
    known_from: np.ndarray  # the first round that trains on each event; later than its period while its item is rare
    newcomers: np.ndarray  # flags the items whose artist nobody had played before the date
    ends: np.ndarray  # of each period, in Unix seconds

    def history(self, round: int) -> csr_matrix:
        return self.events.only(self.known_from <= round).matrix(self.shape)

    def found_after(self, round: int) -> csr_matrix:
        """The pairs that were first played in the period after this round. After the last there are none."""
        return self.events.only(self.events.is_first() & (self.periods == round + 1)).matrix(self.shape)

    def newcomers_share(self) -> float:
        """Of all the pairs that were first played after the date."""
        new_items = self.events.items[self.events.is_first() & (self.periods > 0)]
        return float(self.newcomers[new_items].mean())

"""Splitting the plays at a date, and cutting the later ones into periods to replay.

Nothing that happened later may decide what an earlier round knows. So the listeners are those who pass the filter on
the date, and an item enters once it has enough listeners.
"""

from dataclasses import replace
from datetime import date

import numpy as np

from fairloop.core.config.read_options import FilterOptions
from fairloop.core.dataset import Dataset
from fairloop.core.errors import FairloopError
from fairloop.core.events import Events, Replay, day_of, seconds_at
from fairloop.data.prepare import filtered, with_items

_COUNTERS = 1e6  # as seconds, smaller times would all lie in the first days of 1970
_NEVER = np.iinfo(np.int32).max  # in place of a period


def split_at(data: Dataset, day: date, options: FilterOptions, seed: int, replayed_periods: int = 0) -> Dataset:
    """The plays are those before the day. The test set is the pairs that were first played later."""
    assert data.events and data.plays is not None
    events, start = data.events, seconds_at(day)
    first, last = events.times.min(), events.times.max()
    if 0 <= last < _COUNTERS:
        raise FairloopError(
            f"--split-at {day}: the plays' times are plain numbers of up to {last:g}, such as a spreadsheet's day "
            "numbers, and no dates. Write them as 2024-07-01 or as Unix times, or use --split temporal."
        )
    if first >= start:
        raise FairloopError(f"--split-at {day}: there is no play before it. The first is on {day_of(first)}.")
    if last < start:
        raise FairloopError(f"--split-at {day}: there is no play on or after it. The last is on {day_of(last)}.")
    ends = np.linspace(start, last, max(1, replayed_periods) + 1)
    periods = np.searchsorted(ends[:-1], events.times, "right")
    earlier = events.only(periods == 0)
    on_the_day = filtered(replace(data, plays=earlier.matrix(data.plays.shape), times=earlier.times), options, seed)
    is_listener = on_the_day.users.index(data.users.ids) >= 0
    entry = np.where(on_the_day.catalogue.items.index(data.catalogue.items.ids) >= 0, 0, _NEVER)
    if replayed_periods:
        entry = np.minimum(entry, np.maximum(1, _period_of_entry(data, events, periods, options)))
    kept = is_listener[events.listeners] & (entry[events.items] < _NEVER)
    is_item = np.bincount(events.items[kept], minlength=len(entry)) > 0
    numbered = events.only(kept)._replace(
        listeners=(np.cumsum(is_listener) - 1)[events.listeners[kept]],
        items=(np.cumsum(is_item) - 1)[events.items[kept]],
    )
    shape, known_from = (int(is_listener.sum()), int(is_item.sum())), np.maximum(periods, entry[events.items])[kept]
    replay = Replay(numbered, shape, periods[kept], known_from, _newcomers(data, earlier)[is_item], ends)
    held_out = numbered.only(numbered.is_first() & (replay.periods > 0)).matrix(shape)
    if not held_out.nnz:
        raise FairloopError(f"--split-at {day}: no listener who passes the filter finds a further item after that day.")
    return replace(
        on_the_day.noting(_of_empty_periods(replay)),
        catalogue=with_items(data.catalogue, is_item),
        plays=replay.history(0),
        times=numbered.times[known_from == 0],
        test=held_out,
        counts={**on_the_day.counts, **_left_out(events, periods, is_listener, kept)},
        events=None,
        replay=replay if replayed_periods else None,
    )


def _of_empty_periods(replay: Replay) -> list[str]:
    """One stray date in the future would push all real plays into the first period."""
    count = len(replay.ends) - 1
    empty = count - len(np.unique(replay.periods[replay.periods > 0]))
    text = f"{empty} of the {count} periods up to the last play, on {day_of(replay.ends[-1])}, hold no play to replay."
    if 2 * empty > count:
        raise FairloopError(f"{text} Lower --rounds, or leave stray dates out with --where.")
    return [text] if empty else []


def _period_of_entry(data: Dataset, events: Events, periods: np.ndarray, options: FilterOptions) -> np.ndarray:
    """For each item, the period in which it has had --min-item-users listeners."""
    firsts = events.is_first()
    listeners = np.zeros((len(data.catalogue.items), periods.max() + 1), np.int32)  # items by periods
    np.add.at(listeners, (events.items[firsts], periods[firsts]), 1)
    has_enough = listeners.cumsum(axis=1) >= max(1, options.min_item_users)
    allowed = data.groups.item_labelled if options.labelled_only else True
    return np.where(has_enough[:, -1] & allowed, has_enough.argmax(axis=1), _NEVER)


def _newcomers(data: Dataset, earlier: Events) -> np.ndarray:
    """A new track by a known artist is no newcomer."""
    was_played, credits = np.bincount(earlier.items, minlength=len(data.catalogue.items)) > 0, data.catalogue.credits
    artist_was_played = credits.T @ was_played > 0
    return ~was_played & (credits @ artist_was_played == 0)


def _left_out(events: Events, periods: np.ndarray, is_listener: np.ndarray, kept: np.ndarray) -> dict[str, int]:
    later, theirs = events.is_first() & (periods > 0), is_listener[events.listeners]
    return {
        "later pairs left out: listeners who did not pass the filter on the date": int((later & ~theirs).sum()),
        "later pairs left out: items that did not pass the filter": int((later & theirs & ~kept).sum()),
    }

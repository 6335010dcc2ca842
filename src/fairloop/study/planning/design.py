"""Who is in which arm of an online test."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairloop.core.block import ListIndex
from fairloop.core.config.settings import AuditSettings
from fairloop.core.dataset import Dataset, SuppliedLists
from fairloop.core.errors import FairloopError
from fairloop.core.limits import LEAST_IN_SEGMENT
from fairloop.data.dimensions import OTHERS, UNKNOWN, Dimension, Naming
from fairloop.data.spellings import value_key
from fairloop.formats.columns import column_key
from fairloop.study.planning.columns import Columns

NO_LIST, NO_ARM, SEVERAL = -1, -2, -3  # in place of a listener's arm
_MOST_SHARED = 0.05  # of each one's listeners, for recommenders to count as arms


def arm_column(settings: AuditSettings) -> str:
    column, equals, control = (part.strip() for part in str(settings.arm).partition("="))
    if not (column and equals and control):
        raise FairloopError(f"--arm {settings.arm}: write COLUMN=CONTROL, as in variant=control.")
    return column


@dataclass(frozen=True, eq=False)
class Design:
    names: list[str]  # of the arms, the control first
    arms: np.ndarray  # each listener's
    own_listeners: Mapping[str, np.ndarray]  # as `Plan.arm_listeners`
    shares: np.ndarray | None  # of the listeners, that the arms should have got

    @classmethod
    def of(cls, settings: AuditSettings, data: Dataset, columns: Columns) -> Design | None:
        """Recommenders whose listeners do not overlap are arms, whether or not --arm says so."""
        listed = {name: _listed(lists, len(data.users)) for name, lists in data.lists.items() if len(data.lists) > 1}
        counts = np.sum(list(listed.values()), axis=0)
        apart = bool(listed) and all(
            (counts[flags] > 1).sum() <= _MOST_SHARED * flags.sum() for flags in listed.values()
        )
        if not (settings.arm or apart):
            if settings.outcome or settings.arm_shares:
                raise FairloopError("--outcome and --arm-shares are for an online test. Name its arms with --arm.")
            return None
        if not data.lists:
            raise FairloopError("--arm needs the log of the test. Give it with --recs.")
        if settings.clicks and "clicks" in settings.outcome and column_key(settings.clicks) != "clicks":
            raise FairloopError(f"--outcome clicks would have the name of --clicks {settings.clicks}. Rename it.")
        names, arms = _with_control_first(settings, *_assigned(settings, data, columns))
        shares = _shares(settings.arm_shares, names) if settings.arm_shares else None
        return cls(names, arms, listed if apart else {}, shares)


def _listed(lists: SuppliedLists, listeners: int) -> np.ndarray:
    flags = np.zeros(listeners, bool)
    for index in map(lists.index, range(lists.blocks)):
        flags[index.listeners[index.listed]] = True
    return flags


def _assigned(settings: AuditSettings, data: Dataset, columns: Columns) -> tuple[list[str], np.ndarray]:
    """The arms' names, as they come, and each listener's arm."""
    names: dict[str, str] = {}  # by their keys
    lowest, highest = np.full(len(data.users), np.iinfo(np.int32).max), np.full(len(data.users), NO_ARM - 1)
    for log in data.lists:
        name, named = _column(settings, columns, log) if settings.arm else ("", None)
        values = named.names if named else [log]
        for value in (value for value in values if value not in (UNKNOWN, OTHERS)):
            names.setdefault(value_key(value), value)
        numbers = np.array(
            [list(names).index(key) if (key := value_key(value)) in names else NO_ARM for value in values]
        )
        for index in map(data.lists[log].index, range(data.lists[log].blocks)):
            arms, listeners = numbers[_codes(name, named, index)][index.listed], index.listeners[index.listed]
            np.minimum.at(lowest, listeners, arms)
            np.maximum.at(highest, listeners, arms)
    return list(names.values()), np.select(
        [highest < NO_ARM, lowest == NO_ARM, lowest < highest], [NO_LIST, NO_ARM, SEVERAL], highest
    )


def _column(settings: AuditSettings, columns: Columns, log: str) -> tuple[str, Naming | Dimension]:
    wanted = arm_column(settings)
    known: dict[str, Naming | Dimension] = {**columns.of_listeners, **columns.of_lists.get(log, {})}
    for name, column in known.items():
        if column_key(name) == column_key(wanted):
            return name, column
    raise FairloopError(f"--arm {settings.arm}: neither the log nor --listeners has a column {wanted}.")


def _codes(name: str, named: Naming | Dimension | None, index: ListIndex) -> np.ndarray:
    if named is None:
        return np.zeros(len(index.listeners), int)
    return named(index.by[name]) if isinstance(named, Naming) else named.codes[index.listeners]


def _with_control_first(settings: AuditSettings, names: list[str], arms: np.ndarray) -> tuple[list[str], np.ndarray]:
    keys, wanted = list(map(value_key, names)), value_key(settings.arm.partition("=")[2] if settings.arm else "control")
    if settings.arm and wanted not in keys:
        raise FairloopError(f"--arm {settings.arm}: there is no such arm, only {', '.join(names[:20]) or 'blanks'}.")
    sizes = np.bincount(arms[arms >= 0], minlength=len(names))
    if settings.arm and (len(names) < 2 or sizes.min() < LEAST_IN_SEGMENT):
        smallest = names[sizes.argmin()]
        raise FairloopError(
            f"--arm {settings.arm}: a test needs two arms or more, each with {LEAST_IN_SEGMENT} listeners who are in "
            f"no other. Of these {len(names)}, {smallest} has {sizes.min()}, and {(arms == SEVERAL).sum():,} "
            "listeners are in several. Leave a stray arm out with --where."
        )
    order = sorted(range(len(names)), key=lambda number: keys[number] != wanted)
    return [names[number] for number in order], np.where(arms >= 0, np.argsort(order)[arms.clip(0)], arms)


def _shares(written: str, names: list[str]) -> np.ndarray:
    pairs = [piece.partition("=") for piece in written.split(",")]
    try:
        given = {value_key(name): float(share.strip().removesuffix("%")) for name, _, share in pairs}
        shares = np.array([given.pop(value_key(name)) for name in names])
    except KeyError, ValueError:
        given, shares = {}, np.zeros(1)
    if given or not ((shares > 0).all() and np.isclose(shares.sum(), [1, 100], rtol=0.02).any()):
        example = ",".join(f"{name}={1 / len(names):.2g}" for name in names)
        raise FairloopError(f"--arm-shares {written}: give each arm a share, adding up to 1, as in {example}.")
    return shares / shares.sum()

"""Fitting `target`: the least offsets that lift groups to a chosen share of exposure.

Adding an offset to a group's scores maximises sum(w * score) + offset * exposure in every list, so no
lists with as much exposure have a higher weighted score.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairloop.strategies.curve import ExposureCurve
from fairloop.strategies.rules import Offset, Offsets

_PRECISION = 2.0**-40  # of an offset, against the usual range of a list's scores
_MANY, _DOUBT = 10_000, 0.04  # lists; and the part of a bracket that a guess over so many may be off by
_SWEEPS = 200
_MARGIN = 0.0009  # groups that compete for places end one to two of these too high, so that they soon settle


def fit_target(curve: ExposureCurve, floors: Mapping[str, float], slack: float = 0) -> Offsets:
    """With `slack`, the search ends as soon as it is that little too high."""
    search = _Search(curve, floors, slack)
    earlier: list[int] = []
    for sweep in range(_SWEEPS):
        # Late on, offsets only rise: floors that hold matter more than a listener's step too much.
        may_fall = sweep < _SWEEPS // 2
        moved = [kind for kind in range(len(floors)) if search.settle(kind, may_fall)]
        if not moved or len(floors) == 1:
            break
        if sweep % 4 == 3 and len(rivals := sorted({*moved, *earlier})) > 1:
            search.move_together(rivals, may_fall)
        earlier = moved
    return search.rule()


class _Search:
    """Sets each group's offset in turn, until all floors hold or no more can be had."""

    def __init__(self, curve: ExposureCurve, floors: Mapping[str, float], slack: float) -> None:
        self.curve = curve
        # All offsets are whole steps, so that groups which tie with each other do so the same way in every turn.
        self.step = _PRECISION * 2.0 ** round(np.log2(curve.scale))
        self.fitted = [Offset(group=name, offset=0) for name in curve.names]
        self.most = [curve.most(kind) * curve.total for kind in range(len(floors))]
        self.goals = np.minimum([floors[name] * curve.total for name in curve.names], self.most)
        spare = max(0, curve.total - self.goals.sum()) / (2 * len(floors))
        self.margin = min(_MARGIN * curve.total, spare) if len(floors) > 1 else 0
        self.slack = max(self.margin, slack * curve.total)

    def _offsets(self) -> np.ndarray:
        """A row for everybody, or where listeners differ, for each."""
        return self.rule().by_list(
            len(self.curve.everybody), lambda group: self.curve.hashes(group, self.curve.everybody)
        )

    def rule(self) -> Offsets:
        return Offsets(offsets=tuple(self.fitted), by_score=self.curve.by_score, seed=self.curve.seed)

    def _now(self, kind: int) -> np.ndarray:
        offsets, curve = self._offsets(), self.curve
        return curve.gain([kind], offsets, curve.everybody) if offsets.any() else curve.alone(kind, 0)

    def settle(self, kind: int, may_fall: bool) -> bool:
        """Bring one group just above its floor, and say whether its offset changed."""
        last, now, rounding = self.fitted[kind], self._now(kind), 1e-12 * self.curve.total
        excess = now.sum() - self.goals[kind]
        if excess >= -rounding and not (may_fall and last.offset and excess > 2 * _MARGIN * self.curve.total):
            return False
        low = 0 if excess > 0 else last.otherwise
        if low != last.offset:
            self.fitted[kind] = Offset(group=last.group, offset=low, otherwise=low)
            now = self._now(kind)
        if now.sum() < self.goals[kind] - rounding:
            found = self._reach([kind], now, min(self.goals[kind] + self.margin, self.most[kind]), low)
            self.fitted[kind] = self._just_enough(last.group, found)
        return self.fitted[kind] != last

    def move_together(self, kinds: Sequence[int], may_fall: bool) -> None:
        """Groups that take places from each other would outbid each other for ever in tiny steps.

        A common change keeps their order, and brings them to where they trade places with the rest.
        """

        def move(by: float) -> None:
            for kind, one in ((kind, self.fitted[kind]) for kind in kinds):
                self.fitted[kind] = one.model_copy(update={"offset": one.offset + by, "otherwise": one.otherwise + by})

        if may_fall:
            move(-min(self.fitted[kind].otherwise for kind in kinds))
        now = self.curve.gain(kinds, self._offsets(), self.curve.everybody)
        wanted = max(self.goals[list(kinds)].sum() + self.margin * len(kinds), 0 if may_fall else now.sum() + 0.01)
        if now.sum() < wanted:
            found = self._reach(kinds, now, wanted, 0)
            if found.lacking <= (found.above - found.below).sum():
                move(found.high if found.excess < self.margin else found.low)

    def _reach(self, kinds: Sequence[int], now: np.ndarray, wanted: float, start: float) -> "_Bracket":
        """Raise these groups from `start` until it is enough, by a guess or ever longer steps; then narrow down."""
        curve, offsets = self.curve, self._offsets()
        rows, base, wanted = curve.everybody, offsets[:, kinds] - start, wanted - 1e-13 * curve.total

        def gain(offset: float, rows: np.ndarray) -> np.ndarray:
            if rows is curve.everybody and len(self.fitted) == 1 and not start:
                return curve.alone(0, offset)
            own = rows if len(offsets) > 1 else np.zeros(1, int)
            offsets[own[:, None], list(kinds)] = base[own] + offset
            return curve.gain(kinds, offsets, rows)

        if not (self.slack or start) and (near := curve.around(wanted - now.sum())):
            low, high = self.step * math.floor(near[0] / self.step), self.step * (math.floor(near[1] / self.step) + 1)
            below, above = (curve.gain(kinds, np.array([[offset, 0]]), rows) for offset in (low, high))
            if below.sum() < wanted <= above.sum():
                return _Bracket(low, high, rows, below, above, wanted - below.sum()).narrowed(gain, self.step)
        ceiling = float(offsets.max()) + 2 * curve.span
        low, below, reach = start, now, self.step * math.ceil((start / 8 or curve.scale / 4) / self.step)
        while (above := gain(high := low + reach, rows)).sum() < wanted and high < ceiling:
            low, below, reach = high, above, 3 * reach
        return _Bracket(low, high, rows, below, above, wanted - below.sum()).narrowed(gain, self.step, self.slack)

    def _just_enough(self, group: str, found: "_Bracket") -> Offset:
        """Of the listeners who tie at the offset, only as many get it as it takes."""
        if found.excess >= self.slack:
            hashes, listener = np.unique(self.curve.hashes(group, found.rows), return_inverse=True)
            gains = np.bincount(listener, found.above - found.below)  # a listener's lists go together
            enough = int(np.searchsorted(np.cumsum(gains), found.lacking)) + 1
            if enough < len(hashes):
                fraction = float(hashes[enough - 1 : enough + 1].mean())
                return Offset(group=group, offset=found.high, fraction=fraction, otherwise=found.low)
        return Offset(group=group, offset=found.high, otherwise=found.high)


@dataclass(frozen=True, eq=False)
class _Bracket:
    """Two offsets, of which `high` gains what `low` is `lacking`; and the weight of some lists at each."""

    low: float
    high: float
    rows: np.ndarray
    below: np.ndarray
    above: np.ndarray
    lacking: float

    @property
    def excess(self) -> float:
        return max(0.0, float((self.above - self.below).sum() - self.lacking))

    def _of(self, some: np.ndarray | slice, lacking: float) -> "_Bracket":
        return _Bracket(self.low, self.high, self.rows[some], self.below[some], self.above[some], lacking)

    def _cut(self, offset: float, between: np.ndarray) -> "_Bracket":
        """A list that is the same at both ends is settled and left out, so the work soon shrinks."""
        if (gained := (between - self.below).sum()) >= self.lacking:
            cut = _Bracket(self.low, offset, self.rows, self.below, between, self.lacking)
        else:
            cut = _Bracket(offset, self.high, self.rows, between, self.above, self.lacking - gained)
        return cut._of(cut.above > cut.below, cut.lacking)

    def narrowed(self, gain: Callable[[float, np.ndarray], np.ndarray], finest: float, slack: float = 0) -> "_Bracket":
        """Until the offsets are within `finest` or rounding, or `high` gains less than `slack` too much."""
        bracket, stuck = self._of(self.above > self.below, self.lacking), False
        while (
            bracket.high - bracket.low > (step := max(finest, 4 * math.ulp(bracket.high))) and bracket.excess >= slack
        ):
            # Over many lists the gain is nearly a straight line, so a guess soon lands within the slack.
            part = (bracket.lacking + slack / 2) / (bracket.lacking + bracket.excess) if slack else 0.5
            steps = max(1, int(min(max(part, 0.1), 0.9) * (bracket.high - bracket.low) / step))
            count, cuts = len(bracket.rows), [bracket.low + steps * step]
            if count > _MANY and not slack and not stuck:
                # Two cuts close around the guess leave few lists. The one that leaves fewest for the other is first.
                guess = bracket.lacking / (bracket.lacking + bracket.excess)
                parts = sorted((guess - _DOUBT, guess + _DOUBT), reverse=bool(guess < 0.5))
                cuts = [bracket.low + int(part * (bracket.high - bracket.low) / step) * step for part in parts] + cuts
            if stuck:  # many lists turn at one offset, as under `pop`; one of them finds it for all
                one = bracket._of(slice(count // 2, count // 2 + 1), 1e-9).narrowed(gain, finest)
                cuts = [one.low, one.high, *cuts]
            for offset in cuts:
                if bracket.low < offset < bracket.high:
                    bracket = bracket._cut(offset, gain(offset, bracket.rows))
            stuck = len(bracket.rows) > max(1000, 0.9 * count)
        return bracket

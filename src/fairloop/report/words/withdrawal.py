"""Whether a gain lasts once its strategy is withdrawn: the verdict, its words, and the run that would give one."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairloop.core.groups import ALL
from fairloop.report.facts.lasting import learned
from fairloop.report.facts.results import Estimate, Results, over_seeds, points
from fairloop.study.planning.grid import FORGETFUL_MEMORY

BEYOND_MEMORY = 2  # rounds in which a model has forgotten all that was heard under the strategy
LEAST_SEEDS, _ADVISED_SEEDS = 2, 3  # two give very wide intervals
# The part of what was learned that must be left. Two rounds past its memory a model has only begun to let go, so a
# world that forgets has the higher bar.
_KEPT, _KEPT_IF_FORGETFUL = 0.5, 0.8
_NOTICEABLE = 0.02  # between what was learned and what is shown

Fate = Literal["kept", "lost", "unclear"]
Verdict = Literal[
    "not measured", "nothing learned", "too early", "lasts", "uncertain", "depends", "fades", "reverses", "inconclusive"
]


class Lasting(NamedTuple):
    """Each mapping is by world, in its last round."""

    verdict: Verdict
    gains: dict[str, Estimate]  # in the lists as shown
    learned: dict[str, Estimate]
    fates: dict[str, Fate]
    command: str | None  # that would tell, where it is too early


def lasting(results: Results, strategy: str) -> Lasting | None:
    """None where no world withdrew the strategy."""
    worlds = _withdrawing(results, strategy)
    changes = {
        world.scenario.name: world.change("exposure", world.lead, strategy, world.last_round) for world in worlds
    }
    if not (gains := {name: gain for name, gain in changes.items() if gain}):
        return None
    ends, fates = dict[str, Estimate](), dict[str, Fate]()
    for world in worlds:
        if last := learned(world, strategy, world.last_round):
            ends[world.scenario.name], fates[world.scenario.name] = last, _fate(world, strategy, last)
    if not ends:
        return Lasting("not measured", gains, ends, fates, None)
    if _has_learned_nothing(worlds, strategy):
        return Lasting("nothing learned", gains, ends, fates, None)
    verdict = _verdict(fates, ends.values(), [world.scenario.name for world in worlds if _forgets(world)])
    long_enough = [world for world in worlds if world.last_round >= _rounds_needed(world, worlds)]
    can_tell = results.settings.seeds >= LEAST_SEEDS and any(map(_forgets, long_enough))
    if not can_tell or (verdict == "lasts" and long_enough != worlds):
        return Lasting("too early", gains, ends, {}, _command_that_would_tell(results, worlds))
    return Lasting(verdict, gains, ends, fates, None)


def _withdrawing(results: Results, strategy: str) -> list[Results]:
    return [world for world in results.worlds if world.last_applied < world.last_round and strategy in world.strategies]


def _forgets(world: Results) -> bool:
    return world.scenario.memory is not None


def _rounds_needed(world: Results, worlds: Sequence[Results]) -> int:
    """A world that never forgets needs as many after the withdrawal as the most forgetful one."""
    memories = [other.scenario.memory for other in worlds if other.scenario.memory is not None]
    memory = min(memories, default=FORGETFUL_MEMORY) if world.scenario.memory is None else world.scenario.memory
    return world.last_applied + memory + BEYOND_MEMORY


def _has_learned_nothing(worlds: Sequence[Results], strategy: str) -> bool:
    """Whether no listener's share differed in any round, which more rounds or seeds are not needed to tell."""
    estimates = (
        learned(world, strategy, round)
        for world in worlds
        for round in range(world.last_applied + 1, world.last_round + 1)
    )
    return all(estimate == Estimate(0, 0, 0) for estimate in estimates)


def _fate(world: Results, strategy: str, last: Estimate) -> Fate:
    """From what was learned just after the withdrawal, and at the end."""
    first = learned(world, strategy, world.last_applied + 1) or last
    bar = (_KEPT_IF_FORGETFUL if _forgets(world) else _KEPT) * first.value
    if last.sign > 0 and last.value >= bar:
        return "kept"
    if last.high <= 0 or (bar > max(0, last.value) and _change_since_withdrawal(world, strategy).sign < 0):
        return "lost"
    return "unclear"


def _change_since_withdrawal(world: Results, strategy: str) -> Estimate:
    """Paired by seed. The listeners' noise in the two rounds is taken as independent, which overstates it."""
    rows = world.rows("exposure", world.lead, table="changes")
    rows = rows[(rows["strategy"] == strategy) & (rows["stage"] == "learned")].set_index("seed")
    first, last = (rows[rows["round"] == round] for round in (world.last_applied + 1, world.last_round))
    change = (last["change"] - first["change"]).to_numpy()
    half = np.hypot(last["high"] - last["change"], first["high"] - first["change"]).to_numpy()
    return over_seeds(change, change - half, change + half)


def _verdict(fates: Mapping[str, Fate], ends: Iterable[Estimate], forgetful: Sequence[str]) -> Verdict:
    """A model that never forgets keeps a gain for many rounds, so the forgetful worlds decide whether it fades."""
    kinds = set(fates.values())
    if all(end.sign < 0 for end in ends):
        return "reverses"
    if "lost" in kinds:
        return "depends" if any(fates.get(name) == "kept" for name in forgetful) else "fades"
    if "kept" in kinds:
        return "uncertain" if "unclear" in kinds else "lasts"
    return "inconclusive"


def _lacking(results: Results, worlds: Sequence[Results]) -> dict[str, int]:
    """The options that a verdict needs, where the run falls short of them."""
    lacking = {}
    if short := [world for world in worlds if world.last_round < _rounds_needed(world, worlds)]:
        lacking["rounds"] = max(results.last_round, *(_rounds_needed(world, worlds) for world in short))
    if results.settings.seeds < LEAST_SEEDS:
        lacking["seeds"] = LEAST_SEEDS
    if not any(map(_forgets, worlds)):
        lacking["memory"] = FORGETFUL_MEMORY
    return lacking


def _command_that_would_tell(results: Results, worlds: Sequence[Results]) -> str:
    words = shlex.split(results.record.command_line)
    for place in reversed(range(1, len(words))):  # a shorter world would be too early again
        if words[place - 1] == "--vary" and words[place].lstrip("-").lower().startswith("rounds"):
            del words[place - 1 : place + 1]
    for name, value in _lacking(results, worlds).items():
        value = _ADVISED_SEEDS if name == "seeds" else value
        if name == "memory":
            words += ["--vary", f"memory={value}"]
        elif f"--{name}" in words:
            words[words.index(f"--{name}") + 1] = str(value)
        else:
            words += [f"--{name}", str(value)]
    return shlex.join([*words, "-o", "out/longer"])


def answer(results: Results, strategy: str, named: bool) -> str:
    """To "Does it last?". Unless the strategy has been `named` before, the answer names it."""
    if not (result := lasting(results, strategy)):
        return "Untested: the strategy was never withdrawn."
    after = "After withdrawal" if named else f"After {strategy}"
    if result.verdict == "not measured":
        return (
            f"This run did not measure what the model learned. {after}, lists differ by {_span(result.gains.values())}."
        )
    worlds = _withdrawing(results, strategy)
    sentences = [_in_words(result, results, worlds)]
    if result.verdict != "nothing learned":
        unsure = sum(not end.sign for end in result.learned.values())
        noise = f", within the noise{f' in {unsure}' if unsure < len(result.learned) else ''}" if unsure else ""
        sentences.append(f"{after} the model keeps {_span(result.learned.values())}{noise}.")
    return " ".join([*sentences, *_as_shown(result, worlds, strategy)])


def _in_words(result: Lasting, results: Results, worlds: Sequence[Results]) -> str:
    fates = list(result.fates.values())
    everywhere = "in the one world tried" if len(fates) == 1 else f"in all {len(fates)} worlds"
    if result.verdict == "too early":
        words = {"rounds": "{} rounds", "seeds": "{} seeds", "memory": "a model that forgets"}
        needs = [words[name].format(value) for name, value in _lacking(results, worlds).items()]
        return f"Too early to tell: it takes {' and '.join(needs)}."
    forgetful = {result.fates.get(world.scenario.name) for world in worlds if _forgets(world)}
    if result.verdict == "fades" and forgetful == {"lost"} and set(fates) != {"lost"}:
        return "It fades once the model forgets."
    kinds: dict[Fate, str] = {"kept": "lasts", "lost": "fades", "unclear": "is uncertain"}
    counted = ", ".join(f"{verb} in {fates.count(fate)}" for fate, verb in kinds.items() if fate in fates)
    return {
        "nothing learned": "No: the model learned nothing from it.",
        "lasts": f"It lasts {everywhere}.",
        "reverses": f"No, it becomes a loss {everywhere}.",
        "inconclusive": f"Inconclusive {everywhere}.",
        "fades": f"Of {len(fates)} worlds, it {counted}." if set(fates) != {"lost"} else f"No, it fades {everywhere}.",
    }.get(result.verdict, f"Of {len(fates)} worlds, it {counted}.")


def _as_shown(result: Lasting, worlds: Sequence[Results], strategy: str) -> list[str]:
    """A sentence where what listeners are shown differs from what was learned."""
    apart = [result.gains[name].value - kept.value for name, kept in result.learned.items()]
    if abs(furthest := max(apart, key=abs)) < _NOTICEABLE:
        return []
    why = ""
    if any(world.value("repeated", ALL, strategy, world.last_round) > 0.5 for world in worlds):
        why = ", mostly repeats"
    elif furthest < 0 and worlds[0].settings.exclude in ("heard", "recent"):
        why = ", as good matches are used up"
    return [f"Listeners see {_span(result.gains.values(), '')}{why}."]


def _span(estimates: Collection[Estimate], unit: str = " points") -> str:
    values = [estimate.value for estimate in estimates]
    return " to ".join(dict.fromkeys(points(value, "+") for value in (min(values), max(values)))) + unit

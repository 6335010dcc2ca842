"""What --attention names."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fairloop.clicks.model import ClickModel
from fairloop.core.attention import LOG_ATTENTION, Attention, Curve
from fairloop.core.errors import FairloopError
from fairloop.core.names import folded


class Chosen(NamedTuple):
    attention: Attention = LOG_ATTENTION
    clicks: ClickModel | None = None  # where a folder gave it for all surfaces
    named: tuple[str, ...] = ()  # the surfaces that were given a curve by name


def _by_surface(entries: Sequence[str]) -> list[tuple[str, str]]:
    """Each entry is a curve, or SURFACE=CURVE."""
    return [("", entry) if Path(entry).expanduser().is_dir() else entry.rpartition("=")[::2] for entry in entries]


def folders_named(entries: Sequence[str]) -> list[Path]:
    return [Path(text).expanduser().resolve() for _, text in _by_surface(entries) if text not in ("log", "flat")]


def choose_attention(entries: Sequence[str]) -> Chosen:
    pairs = _by_surface(entries)
    if len({folded(surface) for surface, _ in pairs}) < len(pairs):
        raise FairloopError("--attention gives two curves for the same lists. Keep one.")
    attention, clicks = next((_attention(text) for surface, text in pairs if not surface), (LOG_ATTENTION, None))
    by_surface = {surface.strip(): _of_surface(_attention(text)[0], surface) for surface, text in pairs if surface}
    kept = [pair for pair in attention.surfaces if folded(pair[0]) not in map(folded, by_surface)]
    return Chosen(attention.model_copy(update={"surfaces": (*kept, *by_surface.items())}), clicks, tuple(by_surface))


def _of_surface(attention: Attention, surface: str) -> Curve:
    curve = next((curve for name, curve in attention.surfaces if folded(name) == folded(surface)), attention)
    return Curve(curve=curve.curve, decay=curve.decay, learned=curve.learned)


def _attention(text: str) -> tuple[Attention, ClickModel | None]:
    kind, colon, number = (part.strip().casefold() for part in text.partition(":"))
    try:
        if kind in ("log", "flat") and not colon:
            return Attention.model_validate({"curve": kind}), None
        if kind == "decay":
            return Attention(curve="decay", decay=float(number.replace(",", "."))), None
    except ValueError:
        raise FairloopError(
            f"--attention {text}: write decay:D with D above 0 and at most 1, as in decay:0.8."
        ) from None
    if not (folder := Path(text).expanduser()).is_dir():
        raise FairloopError(f"--attention {text}: give log, flat, decay:0.8, or the folder of an audit with --clicks.")
    model = ClickModel.open(folder)
    return model.attention, model

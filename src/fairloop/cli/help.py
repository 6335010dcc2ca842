"""`--help` in sections, with the usual options first."""

from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel
from rich.console import Console, ConsoleOptions

SECTIONS = {
    "Usual options": "output labels recs goal strategy policy save-policy n rounds stop-after json overwrite config",
    "Labels and groups": "sampled label-sample items credit level attribute promote mixed same catalogue",
    "Segments and checks": "listeners by require",
    "Logs and online tests": "list-id surface ranks clicks attention arm outcome arm-shares",
    "The loop": "choice organic memory ramp plays-per-listen retrain vary worlds protocol",
    "Lists and measures": "shown k metric depth exclude max-per-artist scores history frozen save-offsets frontier",
    "Models": "model tune factors epochs regularization alpha confidence init",
    "Filter and split": "min-item-users min-user-items labelled-only sample-users test split test-share split-at",
    "Reading files": "columns header where layout encoding decimal date-order",
    "Running": "seed seeds threads scheduler figures export export-format",
}
_FEW = 12  # options, which need no sections


def _option(entry: HelpEntry) -> str:
    return entry.names[0].removeprefix("--") if entry.names else ""


def _without_empty_default(entry: HelpEntry) -> HelpEntry:
    return entry.copy(default=None) if entry.default in ("()", "False") else entry


def in_sections(console: Console, options: ConsoleOptions, panel: HelpPanel) -> None:
    """An option that no section names belongs to this command alone, and so is among the usual ones."""
    panel = panel.copy(entries=list(map(_without_empty_default, panel.entries)))
    if panel.format == "command" or len(panel.entries) <= _FEW:
        DefaultFormatter()(console, options, panel)
        return
    left = {_option(entry): entry for entry in panel.entries}
    sections = {title: [left.pop(name) for name in names.split() if name in left] for title, names in SECTIONS.items()}
    sections["Usual options"] += left.values()
    for title, entries in sections.items():
        if entries:
            DefaultFormatter()(console, options, panel.copy(title=title, entries=entries))

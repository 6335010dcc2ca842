"""`--require`: conditions on the lists as given, for a job that watches a service."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fairloop.core.errors import FairloopError
from fairloop.core.groups import ALL, PROMOTED, Groups
from fairloop.data.genders import gender_of
from fairloop.data.grouping import canonical, is_gendered
from fairloop.metrics.definitions import METRICS, OVER_ITEMS
from fairloop.report.results import by_model
from fairloop.runs.run import Run

_WRITTEN = re.compile(
    r"\s*([^:<>]+?)\s*(?::\s*(.+?))?\s*([<>]=)\s*([+-]?(?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%?)\s*"
)


class Judged(NamedTuple):
    requirement: str
    model: str
    value: float | None  # None where it was not measured, which is a miss
    met: bool


class _Requirement(NamedTuple):
    metric: str
    group: str
    at_least: bool
    value: float

    @classmethod
    def of(cls, text: str, attribute: str, groups: Collection[str], own_metrics: Collection[str]) -> _Requirement:
        if not (parts := _WRITTEN.fullmatch(text)) or re.search(r"[1-9]\d*,\d{3}$", parts[4]):
            raise FairloopError(
                f"--require {text}: write METRIC[:GROUP]>=VALUE or <=, in quotes, as in 'exposure:female>=0.4'."
            )
        metric = parts[1] if parts[1] in own_metrics else parts[1].lower().replace("-", "_")
        if metric not in (*METRICS, *OVER_ITEMS, *own_metrics):
            raise FairloopError(
                f"--require {text}: there is no metric {metric}, only {', '.join(METRICS | OVER_ITEMS)}."
            )
        by_group = metric.endswith("_estimate") or (metric in METRICS and METRICS[metric].groups == "each")
        gendered = is_gendered(attribute)
        written = canonical(parts[2] or (PROMOTED if by_group else ALL), gendered)
        group = {name.casefold(): name for name in (*groups, PROMOTED, ALL)}.get(written.casefold())
        if group is None and not (gendered and gender_of(written)):
            raise FairloopError(f"--require {text}: there is no group {written}, only {', '.join(groups)}.")
        return cls(
            metric, group or written, parts[3] == ">=", float(parts[4].replace(",", ".")) / (100 if parts[5] else 1)
        )


def check_requirements(texts: Collection[str], groups: Groups, own_metrics: Collection[str]) -> None:
    for text in texts:
        _Requirement.of(text, groups.attribute, groups.names, own_metrics)


def judged(run: Run) -> Iterator[Judged]:
    """On every supplied recommender, or else on the first model; in round 0, averaged over the seeds."""
    record, everybody = run.record, by_model(run) if run.record.settings.require else []
    for results in [one for one in everybody if one.model not in record.settings.model] or everybody[:1]:
        for text in record.settings.require:
            wanted = _Requirement.of(text, record.data.attribute, list(results.groups), record.own_metrics)
            found = results.get(wanted.metric, wanted.group)
            margin = -1 if found is None else (found.value - wanted.value) * (1 if wanted.at_least else -1)
            yield Judged(text, results.model, None if found is None else found.value, margin >= -1e-12)

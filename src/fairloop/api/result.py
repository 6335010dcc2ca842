"""What `audit` and `simulate` return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fairloop.core.config.given import OneOrMore
from fairloop.core.config.options import as_tuple, split_commas
from fairloop.core.errors import FairloopError
from fairloop.core.system.files import output_path, remove
from fairloop.report.facts.lasting import costs, lasting
from fairloop.report.facts.requirements import Judged, judged
from fairloop.report.facts.results import by_model
from fairloop.report.paper_table import metric_table
from fairloop.report.table import Table
from fairloop.report.words.answers import Answers
from fairloop.report.words.notes import reading_notes
from fairloop.report.words.text import as_text
from fairloop.runs.files import OwnFiles
from fairloop.runs.folder import locked
from fairloop.runs.run import Run


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The tables are those of the run folder, as pandas frames."""

    run: Run
    folder: Path | None = None

    @cached_property
    def info(self) -> Mapping[str, Any]:
        """The content of run.json."""
        return self.run.record.model_dump(mode="json")

    @property
    def metrics(self) -> pd.DataFrame:
        return self.run.tables["metrics"]

    @property
    def changes(self) -> pd.DataFrame:
        """Each strategy against `none`, paired by listener."""
        return self.run.tables["changes"]

    @property
    def goals(self) -> pd.DataFrame:
        """Each goal in each segment, with every strategy's share and whether that meets it."""
        return self.run.tables["goals"]

    @property
    def bands(self) -> pd.DataFrame:
        """Each group's exposure under each rule for mixed bands, in round 0."""
        return self.run.tables["bands"]

    @property
    def attention(self) -> pd.DataFrame:
        """With `clicks`, the weight of each place on each surface, as the log shows it."""
        return self.run.tables["attention"]

    @property
    def artist_clicks(self) -> pd.DataFrame:
        """With a learned `attention`, each artist's expected clicks in a list, and their change under each strategy."""
        return self.run.tables["artist-clicks"]

    @property
    def arms(self) -> pd.DataFrame:
        """Each arm of an online test against its control."""
        return self.run.tables["arms"]

    @property
    def frontier(self) -> pd.DataFrame:
        return self.run.tables["frontier"]

    @property
    def artists(self) -> pd.DataFrame:
        """Who gains and loses most under each strategy."""
        return self.run.tables["artists"]

    @property
    def artist_exposure(self) -> pd.DataFrame:
        """Every artist's share of all exposure in round 0, under `none` and under each strategy."""
        return self.run.tables["artist-exposure"]

    @property
    def segments(self) -> pd.DataFrame:
        """The main metrics by segment, with each one's change against `none`."""
        return self.run.tables["segments"]

    @property
    def comparisons(self) -> pd.DataFrame:
        """Each recommender against the first, paired by listener."""
        return self.run.tables["comparisons"]

    @property
    def pairs(self) -> pd.DataFrame:
        """Each strategy against each earlier one, paired by listener."""
        return self.run.tables["pairs"]

    @property
    def scenarios(self) -> pd.DataFrame:
        """`metrics` in every scenario."""
        return self.run.tables["scenarios"]

    @property
    def scenario_changes(self) -> pd.DataFrame:
        return self.run.tables["scenario-changes"]

    @cached_property
    def lasting(self) -> pd.DataFrame:
        """For every round after a strategy's withdrawal: what the model has `learned`, and the `gain` as shown."""
        return lasting(self.run)

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each strategy's loss of discoveries and of accuracy, over the rounds in which it acted."""
        return costs(self.run)

    def table(
        self,
        metrics: OneOrMore[str] = ("exposure", "ndcg"),
        by: OneOrMore[str] = ("model", "strategy"),
        *,
        round: int | Literal["mean"] | None = None,
        stage: Literal["shown", "organic"] = "shown",
        against: OneOrMore[str] = (),
    ) -> Table:
        """Some metrics with their spread over the seeds: `.frame`, `.to_markdown()`, `.to_latex()`.

        Args:
            metrics: Each as `METRIC[@K][:GROUP]`, such as ndcg@10 or exposure:female.
            by: Any of scenario, model, strategy and round; and segment, or a breakdown such as activity. Without
                one, the table has the run's own scenario, its first model, none, and all listeners.
            round: By default the last, or under replay the last with held-out plays; "mean" averages over them all.
            stage: The lists as shown, or before re-ranking.
            against: A row to give paired differences from, such as none or model=als; or a list, for several axes.
        """
        columns = list(dict.fromkeys(as_tuple(metrics)))
        return metric_table(self.run, columns, split_commas(by), round, stage, as_tuple(against))

    @property
    def requirements(self) -> pd.DataFrame:
        """Each condition given as `require`, with the value found and whether it is `met`."""
        return pd.DataFrame(judged(self.run), columns=Judged._fields).astype({"met": bool, "value": float})

    @property
    def to_label(self) -> pd.DataFrame:
        """Fill in its last column from the top, and give it among the `labels`."""
        return self._to_fill_in("to-label")

    @property
    def label_sample(self) -> pd.DataFrame:
        """Fill in the blanks of its last column, and give it as `sampled`."""
        return self._to_fill_in("label-sample")

    def _to_fill_in(self, name: str) -> pd.DataFrame:
        if name not in self.run.tables:
            raise FairloopError(f"{name}.csv in {self.folder} is not there, or was saved in another form.")
        return self.run.tables[name]

    @property
    def answers(self) -> dict[str, Any]:
        """The first recommender's answers with their figures, as --json prints them; the others' are under `others`."""
        record, (first, *others) = self.run.record, (Answers(results).as_json() for results in by_model(self.run))
        requirements = [requirement._asdict() for requirement in judged(self.run)]
        return first | {
            "generated": record.generated,
            "notes": [*record.data.notes, *reading_notes(record.inputs)],
            "requirements": requirements,
            "passed": all(requirement["met"] for requirement in requirements),
            "others": others,
        }

    @property
    def summary(self) -> str:
        """What the command line prints: the answers, the main tables and the notes."""
        return "\n".join(map(str, as_text(self.run)))

    def write_report(self, folder: str | Path | None = None, figures: bool = True) -> Path:
        """Draw report.html and figures/, by default into the run folder."""
        from fairloop.report.page import write_report

        if not (place := folder or self.folder):
            raise FairloopError("This result has no run folder. Give write_report a folder.")
        target = output_path(place)
        with locked(target):
            files = OwnFiles(target)
            remove(files.staged)
            write_report(self.run, files.staged, figures)
            files.publish()
        return target / "report.html"

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        from fairloop.report.page import notebook_html

        return notebook_html(self.run)


def open_run(folder: str | Path) -> Result:
    """The result in a run folder."""
    path = Path(folder).expanduser()
    return Result(Run.open(path), path)

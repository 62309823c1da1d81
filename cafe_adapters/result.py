"""`Result`: one stored run, and everything that can be worked out from it without a model call."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cafe_adapters.arguments import check_choice
from cafe_adapters.design.labels import Label
from cafe_adapters.errors import InputError
from cafe_adapters.execution.prices import PriceList
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.store.database import find_study
from cafe_adapters.store.record import Record, Spending, StoredCell, read_record
from cafe_adapters.store.rows import Mode

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from cafe_adapters.analysis import Analysis
    from cafe_adapters.analysis.correction import Correction
    from cafe_adapters.analysis.diagnosis import Diagnosis
    from cafe_adapters.analysis.reliability import Reliability
    from cafe_adapters.execution.session import Limits
    from cafe_adapters.tracking import Links


class Result:
    """A run of a study. Its tables are read from the study's file on first use.

    Attributes:
        record: The stored run: its spec, items, cells with their stages, and verdicts.
        mode: Which of the run's cells the tables hold: `answer`, `gold` or `retrieval`.
    """

    def __init__(self, record: Record, mode: Mode | None = None) -> None:
        self.record = record
        self.mode = mode or record.spec["configurations"][0]["mode"]
        self._scores: dict[str, pd.DataFrame] = {}
        self._analyses: dict[str, Analysis] = {}
        self._diagnoses: dict[str, Diagnosis | None] = {}

    @property
    def name(self) -> str:
        return self.record.spec["name"]

    @property
    def path(self) -> Path:
        return self.record.path

    @property
    def factors(self) -> dict[str, list[Label]]:
        """Each factor's levels, in the order they were declared."""
        return {factor["name"]: factor["labels"] for factor in self.record.spec["factors"]}

    @cached_property
    def rubrics(self) -> dict[str, Rubric]:
        """The criteria by name, the primary one first."""
        return {each["name"]: Rubric.from_dict(each) for each in self.record.spec["rubrics"]}

    @property
    def spending(self) -> Spending:
        """Money really spent on the system and on judges, and the calls that sharing saved."""
        return self.record.spending

    @property
    def complete(self) -> bool:
        """Whether the run got through all of its cells."""
        return self.record.state == "finished" and len(self.all_cells) == self.record.planned

    @cached_property
    def all_cells(self) -> list[StoredCell]:
        """The stored cells of every mode, so those of a gold-context run too."""
        return list(self.record.cells())

    @cached_property
    def cells(self) -> list[StoredCell]:
        """The stored cell behind each row of `answers`, without its details."""
        return [cell for cell in self.all_cells if cell.configuration["mode"] == self.mode]

    @cached_property
    def answers(self) -> "pd.DataFrame":
        """A row per cell: `item`, `replicate`, each factor, `output`, `error`, `status`, and more.

        `latency_s` and `cost_usd` are what the configuration would have taken alone.
        """
        from cafe_adapters.store.frames import answers_frame

        return answers_frame(self.record, self.cells)

    @cached_property
    def verdicts(self) -> "pd.DataFrame":
        """A row per answer, rater and pass: `rater`, `criterion`, `score`, `reasoning` and more."""
        from cafe_adapters.store.frames import verdicts_frame

        return verdicts_frame(self.record, self.cells)

    @cached_property
    def stages(self) -> "pd.DataFrame":
        """A row per stage of each cell, with its latency, tokens and cost."""
        from cafe_adapters.store.frames import stages_frame

        cells = self.record.cells(details=True)
        return stages_frame(cell for cell in cells if cell.configuration["mode"] == self.mode)

    @cached_property
    def gold(self) -> "Result | None":
        """The gold-context run, if there is one. It is a diagnostic, kept out of every ranking."""
        modes = {each["mode"] for each in self.record.spec["configurations"]}
        return Result(self.record, "gold") if "gold" in modes - {self.mode} else None

    def rubric(self, criterion: str | None = None) -> Rubric:
        """The rubric of a criterion, by default the primary one."""
        if not self.rubrics:
            raise InputError("The study has no judge and no rubric. Rate it: result.rerate(judge).")
        if criterion is not None:
            check_choice("criterion", criterion, self.rubrics)
        return self.rubrics[criterion or next(iter(self.rubrics))]

    def scores(self, criterion: str | None = None) -> "pd.DataFrame":
        """`answers` with the one `score` that each counts for. A failed answer takes the lowest."""
        from cafe_adapters.scores import score_answers

        rubric = self.rubric(criterion)
        if rubric.name not in self._scores:
            self._scores[rubric.name] = score_answers(self.answers, self.verdicts, rubric)
        return self._scores[rubric.name].copy()  # the caller may edit it

    @property
    def analysis(self) -> "Analysis":
        """The analysis of the primary criterion."""
        return self.analyze()

    def analyze(self, criterion: str | None = None, **options: Any) -> "Analysis":
        """The analysis of any criterion, with the options of `ca.analyze`, such as `engine`."""
        from cafe_adapters.scores import analyze_scores

        rubric = self.rubric(criterion)
        if options or rubric.name not in self._analyses:
            analysis = analyze_scores(self.scores(rubric.name), self.record, rubric, **options)
            if options:
                return analysis
            self._analyses[rubric.name] = analysis
        return self._analyses[rubric.name]

    def reliability(self, criterion: str | None = None) -> "Reliability | None":
        """How well judges, their passes and people agree. None if no answer was rated twice."""
        from cafe_adapters.audit import reliability

        return reliability(self, criterion)

    def corrected(self, criterion: str | None = None) -> "Correction | None":
        """Means and differences corrected for the judge's bias. None without people's ratings."""
        from cafe_adapters.audit import corrected

        return corrected(self, criterion)

    def diagnose(self, criterion: str | None = None, **options: Any) -> "Diagnosis | None":
        """Whether retrieval or generation is at fault, and how unanswerable items are met.

        None if no item has gold passages or is unanswerable. See `diagnosis.diagnose` for the
        `evidence` and `refusal` options.
        """
        from cafe_adapters.diagnosis import diagnose

        if options.keys() - {"best"}:
            return diagnose(self, criterion, **options)
        # Each format of the report asks for the same one.
        if (asked := repr((criterion, options))) not in self._diagnoses:
            self._diagnoses[asked] = diagnose(self, criterion, **options)
        return self._diagnoses[asked]

    def report(self, criterion: str | None = None, **options: Any) -> str:
        """The conclusion in plain sentences, then the tables. `options` go to `analyze`."""
        from cafe_adapters.reporting import text_report

        return text_report(self, criterion, **options)

    def html(self, path: str | Path | None = None, criterion: str | None = None) -> str:
        """The report as one self-contained page, also written to `path` if one is given."""
        from cafe_adapters.reporting import html_report

        return html_report(self, criterion, path=path)

    def figures(self, criterion: str | None = None, **options: Any) -> dict[str, "Figure"]:
        """The report's plots by name, as Matplotlib figures. `options` go to `analyze`."""
        from cafe_adapters.reporting import figures

        return figures(self, criterion, **options)

    def export(self, folder: str | Path, **options: Any) -> list[Path]:
        """Write the conclusion, each table and each plot to a file in `folder`, and list the files.

        Args:
            **options: `format` (markdown, csv or latex), `figures` (png, svg, pdf or None),
                `criterion`, and those of `analyze`.
        """
        from cafe_adapters.reporting import export

        return export(self, folder, **options)

    def log(self, uri: str | None = None) -> "Links":
        """Log to MLflow, or complete an earlier logging, and return the links to open."""
        from cafe_adapters.tracking import log_result

        return log_result(self, uri)

    def rerate(
        self,
        judge: Any,
        *,
        rubric: Rubric | Sequence[Rubric] | None = None,
        primary: str | None = None,
        prices: PriceList | None = None,
        **limits: "Unpack[Limits]",
    ) -> "Result":
        """Rate the stored answers with other judges or rubrics, without calling the system.

        The new raters replace the old; people's ratings stay. No verdict is ever deleted or paid
        for twice, so list an earlier judge again to keep it. An LLM judge that is given no rubric
        takes the primary one.
        """
        from cafe_adapters.execution.loop import block_on
        from cafe_adapters.execution.rerating import rate_again

        fallback = next(iter(self.rubrics.values()), None)
        work = rate_again(self.record, judge, rubric, fallback, primary, prices or {}, limits)
        record, error, _ = block_on(work)
        if error is not None:
            raise error
        return Result(record)

    def __repr__(self) -> str:
        return f"Result({self.name!r}, run {self.record.run}, {self.record.state})"

    def _repr_html_(self) -> str:
        from cafe_adapters.reporting import notebook_view

        return notebook_view(self)


def load_result(
    study: str | Path = ".cafe", *, run: int | None = None, directory: str | Path = ".cafe"
) -> Result:
    """Open a stored study. The system's code is not needed.

    Args:
        study: Its name in `directory`, its file, or a folder that holds only one.
        run: A run's number, or -2 for the one before the latest. By default the latest.
    """
    return Result(read_record(find_study(study, directory), run))

"""`scaleda label llm`: a worksheet that a language model fills in, saved as the answers come."""

import itertools
import logging
import time
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.chat import ChatServer
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LABELLED_BY, SUGGESTED_LABEL, LabelFiles
from scaleda.errors import ScaledaError
from scaleda.labelling.llm import NONE, Labeller
from scaleda.labelling.worksheet import Worksheet, read_cells
from scaleda.models.logistic_lda.settings import NamedTopic
from scaleda.recipes.taxonomy import read_taxonomy
from scaleda.storage.location import Location
from scaleda.tasks.calibration import Level
from scaleda.workflows.labels import label_next, label_varied

log = logging.getLogger(__name__)
_SAVING_SHARE = 0.2  # of the time, which may go into saving a large worksheet again and again
_PROGRESS_SECONDS = 10


def make_labeller(taxonomy: Any, endpoint: str, llm: str) -> Labeller:
    """A labeller for a taxonomy in any form that training takes. Nothing is sent yet."""
    if not (entries := read_taxonomy({"taxonomy": taxonomy}).get("taxonomy")):
        raise ScaledaError("Give the topics to choose from, with --taxonomy.")
    return Labeller(ChatServer.at(endpoint, llm), tuple(NamedTopic(**entry) for entry in entries))


@dataclass(frozen=True)
class LabellingJob:
    """The `rows` of a worksheet that a `labeller` is to fill in, and any `file` to keep it in."""

    labeller: Labeller
    sheet: Worksheet
    rows: list[dict[str, Any]]
    file: Location | None = None
    is_resumed: bool = False

    @classmethod
    def plan(
        cls,
        labeller: Labeller,
        model: SavedModel | None,
        data: tuple[Dataset, LabelFiles],
        count: int,
        level: Level | None,
    ) -> Self:
        """Choose the rows: those that a `model` would learn most from, or else varied ones."""
        if not data[0].manifest.columns.text:
            raise ScaledaError("A language model reads texts. Name them with --text.")
        sheet = (
            label_next(model, *data, count, level) if model else label_varied(*data, count, level)
        )
        table = sheet.table.drop_columns([n for n in sheet.table.column_names if "_guess" in n])
        blank = dict.fromkeys((SUGGESTED_LABEL, LABELLED_BY))
        rows = [row | blank for row in table.to_pylist()]
        return cls(labeller, replace(sheet, choices=labeller.topics), rows)

    def kept_in(self, file: Location, overwrite: bool) -> Self:
        """The job with a file. An earlier run's rows stay as they are, with any corrections."""
        if overwrite or not file.exists():
            return replace(self, file=file)
        key, earlier = self.sheet.table.column_names[0], read_cells(file)
        new = {str(row[key]): row | {key: str(row[key])} for row in self.rows}
        answers = {row.get(SUGGESTED_LABEL) for row in earlier} - {None, NONE}
        same = (row for row in earlier if LABELLED_BY in row and row.get(key) in new)
        is_ours = any(_words(row.get("text")) == _words(new[row[key]]["text"]) for row in same)
        if not (is_ours and answers <= set(self.labeller.topics)):
            raise ScaledaError(
                f"{file} holds other rows or topics than this command would choose. Give another "
                "name, since training takes several files, or replace it with --overwrite."
            )
        known = {row[key] for row in earlier}
        more = [row for id, row in new.items() if id not in known]
        rows = earlier + more[: max(0, len(new) - len(earlier))]
        return replace(self, rows=rows, file=file, is_resumed=True)

    @property
    def open_rows(self) -> list[dict[str, Any]]:
        """Those that have neither an answer nor a person's label."""
        return [row for row in self.rows if not (row["label"] or row[LABELLED_BY])]

    @property
    def texts(self) -> list[str]:
        """The texts that are still to be sent."""
        return [row["text"] or "" for row in self.open_rows]

    def run(self, parallel: int) -> Worksheet:
        """Ask about every open row. However it ends, the file holds the answers that came."""
        labeller, rows, problems = self.labeller, self.open_rows, list[ScaledaError]()
        next_save, next_report = 0.0, time.monotonic() + _PROGRESS_SECONDS
        if not rows:  # the file stays as it is, with whatever a person has added to it
            return self._filled()
        if self.is_resumed and self.file:
            _keep_copy(self.file)
        self._save()  # a file that cannot be written fails before anything is paid for
        try:
            for done, (number, answer) in enumerate(labeller.answers(self.texts, parallel), 1):
                if isinstance(answer, ScaledaError):
                    problems.append(answer)
                    continue
                found = {SUGGESTED_LABEL: answer, LABELLED_BY: labeller.server.llm}
                rows[number] |= found | {"label": labeller.label_of(answer)}
                if (now := time.monotonic()) >= next_save:
                    self._save()
                    next_save = now + (time.monotonic() - now) / _SAVING_SHARE
                if now >= next_report:
                    next_report = now + _PROGRESS_SECONDS
                    log.info("%s of %s rows are done.", f"{done:,}", f"{len(rows):,}")
        finally:
            self._save()
        if problems and len(problems) == len(self.rows):
            raise problems[0]
        if problems:
            log.warning("%d rows got no answer, and stay blank. %s", len(problems), problems[0])
        return self._filled()

    def _filled(self) -> Worksheet:
        names = dict.fromkeys([*self.rows[0], *self.rows[-1]])
        table = pa.table({name: _column([row.get(name) for row in self.rows]) for name in names})
        return replace(self.sheet, table=table)

    def _save(self) -> None:
        if self.file:
            self._filled().write(self.file)


def _keep_copy(file: Location) -> None:
    """Only the values of named columns are written anew, and a person may have added more."""
    names = (file.parent / f"{file.name}.{number}.bak" for number in itertools.count(1))
    (copy := next(name for name in names if not name.exists())).write(file.read())
    log.info("Resuming. The file as it was, with any formulas and notes, is kept as %s.", copy)


def _column(values: list[Any]) -> pa.Array:
    """Cells that were read back are texts, so a column that has any is one of texts."""
    if any(isinstance(value, str) for value in values) or not any(values):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(values)


def _words(text: str | None) -> list[str]:
    return (text or "").split()

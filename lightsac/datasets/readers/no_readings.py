"""Sentinels such as -9999, and words such as Bad among categories, made dead cells."""

from collections.abc import Callable

import numpy as np

from lightsac.core import lazy
from lightsac.datasets.readers.plan import Plan
from lightsac.datasets.readers.roles import VALUES, columns_of
from lightsac.datasets.readers.rows import Rows
from lightsac.tables.column import Column, category_key
from lightsac.tables.derive import constants_in
from lightsac.tables.sentinels import error_words, looks_like_a_code, sentinels
from lightsac.tables.sql import literal, quoted

_WIDEST = 1024  # wider vectors are pictures or embeddings
_FIX = "To count them as dead cells, set data.missing=cut or data.missing=previous"


class NoReadings:
    """A value that an expression deals with is left to it. `doubt` is told where the user must decide."""

    def __init__(self, rows: Rows, plan: Plan, last: np.ndarray, doubt: Callable[[str], None]) -> None:
        self.rows, self.plan, self.last, self.doubt = rows, plan, last, doubt
        self.used_as_logged = set(columns_of(rows.layout, *VALUES)) - set(plan.derived)

    def in_the_log(self) -> None:
        marks = columns_of(self.rows.layout, "step", "episode")
        for name in self.rows.columns:
            if name not in marks:
                readers = [column.expression for column in self.plan.derived.values() if name in column.needs]
                self._settle(name, [] if name in self.used_as_logged else readers)

    def in_derived(self, name: str) -> None:
        if name in columns_of(self.rows.layout, "observation", "action"):
            self._settle(name, [self.plan.derived[inner].expression for inner in self.plan.with_operands([name])])

    def _settle(self, name: str, expressions: list[str]) -> None:
        column = self.rows.columns[name]
        if not self.plan.settings.follows("sentinels") or column.is_time or name in self.plan.categories:
            return
        if column.categories:
            self._words(name, " ".join(expressions).casefold())
        elif column.values.ndim <= 2 and column.width <= _WIDEST:
            constants = constants_in(" ".join(expressions))
            for entry, extremes in enumerate(_extremes(column).T):
                if any(map(looks_like_a_code, extremes)):
                    self._numbers(name, entry, constants)

    def _numbers(self, name: str, entry: int, constants: set[float]) -> None:
        column, label = self.rows.columns[name], self.rows.labels(name)[entry]
        values = column.values[:] if column.values.ndim == 1 else column.values[:, entry]
        found = sentinels(values)
        for code, count in found.items():
            hit = values == values.dtype.type(code)
            real = np.abs(values[np.abs(values) < min(map(abs, found)) * 0.999]).max(initial=0)
            if any(real < constant <= abs(code) * 1.001 for constant in constants):
                continue
            what = f"{code:g} stands in {count:,} rows, far from the other values, as loggers write for no reading"
            is_reward = name in self.used_as_logged and name in columns_of(self.rows.layout, "reward")
            if is_reward and self.last[hit].all():  # the price of a failure
                continue
            if is_reward:
                fix = f"If so, derive the reward as nullif({quoted(name)}, {code:g}), and set data.missing"
            elif self.plan.settings.missing == "refuse":
                fix = _FIX
            else:
                cells = column.values[hit]
                cells.reshape(len(cells), -1)[:, entry] = np.nan
                column.values[hit] = cells
                self.rows.notes.append(f"{label} holds {code:g} in {count:,} rows, which count as dead cells.")
                continue
            problem = f"{what}. {fix}. If it is a real value, set data.rules_off=[sentinels]"
            self.doubt(str(self.rows.cell_error(int(hit.argmax()), label, problem)))

    def _words(self, name: str, expressions: str) -> None:
        column = self.rows.columns[name]
        categories = column.categories or []
        words = [word for word in error_words(categories) if literal(word).casefold() not in expressions]
        if not words or "good" in map(category_key, categories):  # then it tells another column's quality
            return
        shown = ", ".join(map(repr, words))
        if self.plan.settings.missing == "refuse" or words == categories:
            problem = (
                f"it has {shown} among its categories, as loggers write for no reading. {_FIX}. If they are states of "
                "the plant, list all categories in data.categories"
            )
            row = int(np.argmax(column.values == categories.index(words[0])))
            self.doubt(str(self.rows.cell_error(row, name, problem)))
        else:
            column.recode([word for word in categories if word not in words])
            self.rows.notes.append(f"{name} holds {shown}, which count as dead cells.")


def _extremes(column: Column) -> np.ndarray:
    """The least and the greatest value of each entry, in one pass."""
    blocks = (block.reshape(len(block), column.width) for block in lazy.blocks(column.values))
    least, greatest = zip(*((np.fmin.reduce(block), np.fmax.reduce(block)) for block in blocks), strict=True)
    return np.stack([np.fmin.reduce(least), np.fmax.reduce(greatest)])

"""The cells of a column that are no numbers: categories, flags, marks of a missing value, or faults."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from lightsac.core.text import listed
from lightsac.tables.column import CellError, Column, category_key
from lightsac.tables.column_names import fold

MOST_CATEGORIES = 256
MISSING = re.compile(r"na|n/a|null|nan|<na>|nat|-+|#[\w/]+[!?]?")  # and "none", unless it is among categories
_TRUTH = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "ja"], 1.0)
_TRUTH |= dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar", "nein"], 0.0)
_TICKS = dict.fromkeys("tyx", 1.0) | dict.fromkeys("fn", 0.0)  # letters that would be anything in other columns
_ONLY_DIGITS = re.compile(r"[-+(]?[\d., ]*\d[\d., ]*\)?")
_AN_AMOUNT = re.compile(r"[-+<>~$€£ ]*\d[\d., ]*(\D{0,3}|[°%].*| \w+/\w+)")


@dataclass(frozen=True)
class Expected:
    """What a column is read for."""

    kind: Literal["order", "flag", "number", "any"] = "any"  # "order" is a count or a time
    exact: bool = False  # keep 64 bits, for times and expressions
    lenient: bool = False  # text among numbers is a dead cell, not a fault
    images: bool = False  # grids of bytes stay bytes
    categories: list[str] | None = None
    date_format: str | None = None
    only_orders: bool = False  # of times: only their differences matter
    decimal_is_set: bool = False  # by the user, so that the other mark can only group digits


class Words:
    def __init__(self, cells: pa.ChunkedArray, rows: np.ndarray, column: Column, expected: Expected) -> None:
        """`cells` are those at `rows` of `column`, in which they are NaN so far."""
        encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
        self.rows, self.codes, self.column, self.expected = rows, encoded.indices.to_numpy(), column, expected
        self.words: list[str] = encoded.dictionary[: 4 * MOST_CATEGORIES + 1].to_pylist()
        self.has_numbers = not np.isnan(column.values).all()
        self.truth = {} if column.is_time else _TRUTH | _TICKS if expected.kind == "flag" else _TRUTH
        known = {*self.truth, "none"}
        self.strange = [word for word in self.words if fold(word) not in known and not MISSING.fullmatch(fold(word))]

    def fill_in(self) -> None:
        column, expected = self.column, self.expected
        if len(self.words) > 4 * MOST_CATEGORIES:
            raise self._too_many()
        if expected.categories is not None or (self.strange and not self.has_numbers and expected.kind != "order"):
            meanings = self._categories()
        else:
            self._refuse_faults()
            meanings = [self.truth.get(fold(word), np.nan) for word in self.words]
            if self.strange:
                column.note = f"holds texts that count as dead cells: {listed([x[:20] for x in self.strange], 4)}"
                column.faulty = np.zeros(len(column.values), bool)
                column.faulty[self.rows] = np.isin(self.words, self.strange)[self.codes]
        if column.values.ndim == 1:
            column.values[self.rows] = np.array(meanings)[self.codes]

    def _categories(self) -> list[float]:
        """Codes in the order of data.categories, or sorted. A category takes its most common spelling."""
        categories = self.expected.categories
        if categories is None:
            if self.expected.kind != "any" or all(map(_AN_AMOUNT.fullmatch, self.strange)):
                raise self._not_a_number(self.strange[0])
            common = [self.words[code] for code in np.argsort(-np.bincount(self.codes), kind="stable")]
            spellings = {category_key(word): word for word in reversed(common) if not MISSING.fullmatch(fold(word))}
            if len(spellings) > MOST_CATEGORIES:
                raise self._too_many()
            categories = [spellings[key] for key in sorted(spellings)]
        self.column.categories = categories
        codes = {category_key(word): float(code) for code, word in enumerate(categories)}
        for word in self.words:
            if category_key(word) not in codes and not MISSING.fullmatch(fold(word)):
                raise self._error(
                    word,
                    f"{word[:40]!r} is not one of the known categories ({listed(categories, 12)}). Mend it, or "
                    "add it to data.categories and train a new policy",
                )
        return [codes.get(category_key(word), np.nan) for word in self.words]

    def _refuse_faults(self) -> None:
        for word in self.strange:
            # A value in another spelling is never taken for a dead cell.
            if self.column.is_time:
                misspelled = re.search(r"\d", word)
            else:
                misspelled = _AN_AMOUNT.fullmatch(word) or _ONLY_DIGITS.fullmatch(word)
            if misspelled or not self.expected.lenient or not self.has_numbers:
                raise self._not_a_number(word)

    def _not_a_number(self, word: str) -> CellError:
        if self.expected.kind == "flag":
            problem = "is not a flag. Write true or false, or 1 or 0"
        elif self.expected.kind == "order" or self.column.is_time:
            problem = (
                "is neither a step count nor a time such as 2024-03-01T12:00:00. Mend it, give its spelling with "
                "data.date_format, or set data.columns.step=null to keep the file's order"
            )
        elif _ONLY_DIGITS.fullmatch(word):
            problem = (
                "is not a number. Use one decimal mark throughout; for CSV, set data.decimal=point or "
                "data.decimal=comma"
            )
        elif _AN_AMOUNT.fullmatch(word):
            problem = "is not a number. Keep units in the header; or, if it is a category, list it in data.categories"
        else:
            problem = "is not a number. Mend it, or set data.missing=previous or data.missing=cut"
        error = self._error(word, f"{word[:40]!r} {problem}")
        error.setting = "date_format" if self.expected.kind == "order" else None
        return error

    def _too_many(self) -> CellError:
        first = (self.strange or self.words)[0]
        if self.has_numbers or self.expected.kind != "any" or _AN_AMOUNT.fullmatch(first):
            return self._not_a_number(first)
        return self._error(
            first,
            f"it holds more than {MOST_CATEGORIES} different texts, the limit for categories. Choose other columns "
            "with data.columns",
        )

    def _error(self, word: str, problem: str) -> CellError:
        return CellError(int(self.rows[np.argmax(self.codes == self.words.index(word))]), problem)

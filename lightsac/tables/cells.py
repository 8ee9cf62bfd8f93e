"""A column's cells, block by block, as numbers, categories, times, flags or episode ids."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightsac.core.text import listed
from lightsac.datasets.readers.header import PADDING
from lightsac.datasets.readers.shard import Cells
from lightsac.tables.column_names import fold
from lightsac.tables.number_text import DigitGroups, plain_numbers, spelled_numbers
from lightsac.tables.time_text import COUNTED, ORDERS, TimeSpelling, arrow_seconds

MOST_CATEGORIES = 256
_MISSING = re.compile(r"na|n/a|null|nan|<na>|nat|-+|#[\w/]+[!?]?")  # and "none", unless it is among categories
_TRUTH = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "vero", "waar", "ja"], 1.0)
_TRUTH |= dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar", "nein"], 0.0)
_TICKS = dict.fromkeys("tyx", 1.0) | dict.fromkeys("fn", 0.0)  # letters that would be anything in other columns
_ONLY_DIGITS = re.compile(r"[-+(]?[\d., ]*\d[\d., ]*\)?")
_AN_AMOUNT = re.compile(r"[-+<>~$€£ ]*\d[\d., ]*(\D{0,3}|[°%].*| \w+/\w+)")


class CellError(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


@dataclass
class Column:
    values: np.ndarray  # rows first, and NaN where a cell is dead. Categories are codes, and times are seconds
    categories: list[str] | None = None
    is_time: bool = False
    has_fractions: bool = False  # written as 1.0 and not as 1
    undefined: np.ndarray | None = None  # rows that rightly have no value, such as a stretch's last under `lead`
    note: str | None = None
    zoned: bool = False  # of times: they are UTC, and not a local clock's
    date_format: str | None = None  # of times: the setting that reads any one of them as it was read here

    @property
    def width(self) -> int:
        return int(np.prod(self.values.shape[1:]))

    def dead(self) -> np.ndarray:
        return ~np.isfinite(self.values).all(axis=tuple(range(1, self.values.ndim)))

    def recode(self, categories: list[str]) -> None:
        """To the codes of `categories`, which must hold all of its own."""
        codes = {category_key(text): code for code, text in enumerate(categories)}
        table = np.array([*(codes[category_key(text)] for text in self.categories or ()), np.nan], self.values.dtype)
        self.values, self.categories = table[np.nan_to_num(self.values, nan=-1).astype(int)], categories


@dataclass
class ColumnReader:
    """Collects one column. What it holds is settled only at the end, since a sensor can be dead for whole files."""

    role: str  # the strictest use of the column: "step", "flag", "reward", "action" or "observation"
    exact: bool = False  # keep 64 bits, for times and expressions
    lenient: bool = False  # text among numbers is a dead cell, not a fault
    categories: list[str] | None = None
    date_format: str | None = None
    decimal_is_set: bool = False  # by the user, so that the other mark can only group digits

    def __post_init__(self) -> None:
        self.count = 0
        self.spelling: TimeSpelling | None = None
        self.used_date_format = False
        self._values: Any = None
        self.is_time = self._zoned = self._has_numbers = self._has_fractions = False
        self._words: dict[str, tuple[int, int]] = {}  # each text that is no number: its code, and its first row
        self._word_counts: Counter[str] = Counter()
        self._groups = DigitGroups()
        self._word_cells: list[tuple[int, np.ndarray]] = []  # a block's first row, and its codes or -1

    def add(self, cells: Cells, decimal: str | None, room: int) -> Any:
        """Take a block. Text that needs `spelled_numbers` is handed back, so that all columns share one query."""
        self._room = room
        with _counting_from(self.count):
            if self.categories is not None:
                cells = _arrow(cells).cast(pa.string())
            elif not (isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"):
                cells = _arrow(cells)
        if isinstance(cells, pa.StringArray):
            # A pattern such as %Y%m%d makes times of what would be numbers.
            patterned = self.role == "step" and "%" in (self.date_format or "")
            found = None if patterned or self.spelling or self.categories else plain_numbers(cells, decimal)
            if found is not None:
                return self._store(found, _has_fractions(cells, found, decimal))
            text = pc.utf8_trim(cells.fill_null(""), PADDING)
            if self.categories is not None:
                return self.add_text(text, np.full(len(text), np.nan), decimal)
            if not self._has_numbers and not self.spelling:
                self.find_spelling(text)
            if self.spelling:
                return self.add_text(text, self.spelling.seconds(text), decimal)
            with _counting_from(self.count):
                cells, decimal = _vectors(text, decimal, self.role), None
            if cells is None:
                return text
        self.is_time |= isinstance(cells, pa.Array) and pa.types.is_temporal(cells.type)
        self._zoned |= isinstance(cells, pa.TimestampArray) and cells.type.tz is not None
        with _counting_from(self.count):
            values, has_fractions = _numbers(cells, decimal)
        return self._store(values, has_fractions)

    def add_text(self, text: pa.Array, numbers: np.ndarray, decimal: str | None) -> None:
        unread = np.isnan(numbers).reshape(len(text), -1).all(axis=1) & _mask(pc.not_equal(text, ""))
        if unread.any():
            encoded = text.filter(unread).dictionary_encode()
            places, rows = encoded.indices.to_numpy(), np.flatnonzero(unread)
            _, firsts, counts = np.unique(places, return_index=True, return_counts=True)
            codes = [
                self._code(word, self.count + int(rows[first]), int(count))
                for word, first, count in zip(encoded.dictionary.to_pylist(), firsts, counts, strict=True)
            ]
            self._word_cells.append((self.count, block := np.full(len(text), -1, np.int16)))
            block[unread] = np.array(codes)[places]
        if decimal and not self.spelling and self.categories is None:
            self._groups.add(self.count, text, decimal)
        self._store(numbers, _has_fractions(text.filter(~unread), numbers, decimal))
        if self._has_numbers or (self.role in ("flag", "reward") and not self.lenient):
            self._refuse_words()

    def largest_so_far(self) -> float:
        return 0.0 if self._values is None else float(np.nanmax(self._values[: self.count]))

    def finish(self) -> Column:
        if self._values is None:
            self._values = np.full(self.count, np.nan, np.float64 if self.exact else np.float32)
        self._values.resize((self.count, *self._values.shape[1:]), refcheck=False)
        column = Column(self._values, is_time=self.is_time, has_fractions=self._has_fractions, zoned=self._zoned)
        if self.spelling:
            self._settle_day_and_month(self.spelling, column)
        elif self.role == "step" and self.date_format in COUNTED and not self.is_time:
            scale, zero = COUNTED[self.date_format]
            column.values, column.is_time = np.round(column.values * scale + zero, 3), True
            column.zoned, column.date_format = self.date_format != "excel", self.date_format
            self.used_date_format = True
        if self.categories is not None or (not self._has_numbers and self._strange_words() and self.role != "step"):
            meanings = self._settle_categories(column)
        else:
            self._refuse_words()
            if strange := self._strange_words():
                column.note = f"holds texts that count as dead cells: {listed([word[:20] for word in strange], 4)}"
            self._check_digit_groups(column)
            meanings = {word: self._truth().get(fold(word), np.nan) for word in self._words}
        table = np.array([*meanings.values(), np.nan])
        for start, codes in self._word_cells if column.values.ndim == 1 else ():
            column.values[start : start + len(codes)][codes >= 0] = table[codes[codes >= 0]]
        return column

    def _store(self, values: np.ndarray, has_fractions: bool) -> None:
        start, self.count = self.count, self.count + len(values)
        if values.dtype.kind == "f" and np.isnan(values).all():  # it says nothing of the column's shape
            if self._values is not None:
                self._grow(start)[start : self.count] = np.nan
            return
        if self.role in ("step", "flag", "reward") and values.ndim > 1 and not self.spelling:
            if values.size != len(values):
                raise CellError(start, f"it holds {values[0].size} values per row. Store one row per step, with one")
            values = values.reshape(-1)
        self._has_numbers, self._has_fractions = True, self._has_fractions or has_fractions
        is_image = values.dtype == np.uint8 and values.ndim > 2 and self.role != "action" and not start
        if self._values is None:
            dtype = np.uint8 if is_image else np.float64 if self.exact or self.is_time else np.float32
            # Pages that are never written cost nothing.
            self._values = np.empty((max(self._room, self.count), *values.shape[1:]), dtype)
            self._values[:start] = 0 if is_image else np.nan
        shape, bytes_only = self._values.shape[1:], self._values.dtype == np.uint8
        if values[0].size != np.prod(shape):
            raise CellError(start, f"it holds {values[0].size} values where earlier rows hold {int(np.prod(shape))}")
        if (values.ndim > 2 and values.shape[1:] != shape) or (bytes_only and values.dtype != np.uint8):
            raise CellError(start, "its shape or type differs from that of earlier rows")
        with np.errstate(over="ignore"):  # too large for float32 becomes inf, which is refused by place later
            self._grow(start)[start : self.count] = values.reshape(len(values), *shape)

    def _grow(self, held: int) -> np.ndarray:
        if self.count > len(self._values):
            larger = np.empty((max(self._room, self.count), *self._values.shape[1:]), self._values.dtype)
            larger[:held] = self._values[:held]
            self._values = larger
        return self._values

    def find_spelling(self, text: pa.Array) -> None:
        for cell in text.filter(pc.match_substring_regex(text, r"\d"))[:3].to_pylist():
            for date_format in [self.date_format] if self.role == "step" else [self.date_format, None]:
                if spelling := TimeSpelling.of(cell, date_format):
                    self.spelling, self.is_time = spelling, True
                    self.used_date_format = date_format not in (None, *COUNTED)
                    return

    def _settle_day_and_month(self, spelling: TimeSpelling, column: Column) -> None:
        orders = self._values.reshape(self.count, -1)
        failures = np.isnan(orders)
        best = int(failures.sum(axis=0).argmin())
        if (mixed := failures[:, best] & ~failures.all(axis=1)).any():
            raise CellError(int(mixed.argmax()), "day and month are swapped here. Write all dates in one order")
        differ = (orders[:, 0] != orders[:, -1]) & ~failures[:, 0]
        if (failures[:, 0] == failures[:, -1]).all() and differ.any():
            if not spelling.dotted:
                raise CellError(
                    int(differ.argmax()),
                    "day and month could be swapped, and no date tells which comes first. Set "
                    "data.date_format=day_first or data.date_format=month_first",
                )
            column.note = "is read as day.month.year. Otherwise set data.date_format=month_first"
        column.values, column.zoned = np.ascontiguousarray(orders[:, best]), spelling.zoned
        told = len(spelling.formats) == 2 and (spelling.dotted or (failures[:, 0] != failures[:, 1]).any())
        column.date_format = ORDERS[best] if told else self.date_format if self.used_date_format else None

    def _check_digit_groups(self, column: Column) -> None:
        if not (stray := self._groups.stray(column.values)):
            return
        row, text, decimal = stray
        reading = f"{column.values[row]:.0f}, far from the column's other values"
        if not self.decimal_is_set:
            raise CellError(
                row,
                f"{text!r} can be a decimal or have a thousands separator. With the file's decimal {decimal} it is "
                f"{reading}. Write one decimal mark throughout the file, or set data.decimal={decimal} if it is right",
            )
        note = f"holds {text}, which data.decimal={decimal} makes {reading}"
        column.note = f"{column.note}. It {note}" if column.note else note

    def _code(self, word: str, row: int, count: int) -> int:
        if word not in self._words and len(self._words) >= 4 * MOST_CATEGORIES:
            raise self._too_many_words()
        self._word_counts[word] += count
        return self._words.setdefault(word, (len(self._words), row))[0]

    def _truth(self) -> dict[str, float]:
        return {} if self.is_time else _TRUTH | _TICKS if self.role == "flag" else _TRUTH

    def _strange_words(self) -> list[str]:
        known = {*self._truth(), "none"}
        return [word for word in self._words if fold(word) not in known and not _MISSING.fullmatch(fold(word))]

    def _refuse_words(self) -> None:
        for word in self._strange_words():
            # A value in another spelling is never taken for a dead cell.
            misspelled = (
                re.search(r"\d", word) if self.is_time else _AN_AMOUNT.fullmatch(word) or _ONLY_DIGITS.fullmatch(word)
            )
            if not self.lenient or misspelled or (self.role == "step" and not self._has_numbers):
                raise self._not_a_number(word)

    def _not_a_number(self, word: str) -> CellError:
        if self.role == "flag":
            problem = "is not a flag. Write true or false, or 1 or 0"
        elif self.role == "step" or self.is_time:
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
        return CellError(self._words[word][1], f"{word[:40]!r} {problem}")

    def _too_many_words(self) -> CellError:
        first = next(iter(self._strange_words() or self._words))
        if self._has_numbers or self.role != "observation" or _AN_AMOUNT.fullmatch(first):
            return self._not_a_number(first)
        return CellError(
            self._words[first][1],
            f"it holds more than {MOST_CATEGORIES} different texts, the limit for categories. Choose other columns "
            "with data.columns",
        )

    def _settle_categories(self, column: Column) -> dict[str, float]:
        """Codes in the order of data.categories, or sorted. A category takes its most common spelling."""
        if self.categories is None:
            if self.role in ("flag", "reward") or all(map(_AN_AMOUNT.fullmatch, self._strange_words())):
                raise self._not_a_number(self._strange_words()[0])
            common = [word for word, _ in self._word_counts.most_common() if not _MISSING.fullmatch(fold(word))]
            spellings = {category_key(word): word for word in reversed(common)}
            if len(spellings) > MOST_CATEGORIES:
                raise self._too_many_words()
        column.categories = self.categories or [spellings[key] for key in sorted(spellings)]
        codes = {category_key(word): float(code) for code, word in enumerate(column.categories)}
        for word, (_, row) in self._words.items():
            if category_key(word) not in codes and not _MISSING.fullmatch(fold(word)):
                raise CellError(
                    row,
                    f"{word[:40]!r} is not one of the known categories ({listed(column.categories, 12)}). Mend it, or "
                    "add it to data.categories and train a new policy",
                )
        return {word: codes.get(category_key(word), np.nan) for word in self._words}


@contextmanager
def _counting_from(first_row: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise CellError(first_row + error.row, error.problem) from None


def category_key(word: str) -> str:
    """The same for Eco, ECO and "eco."."""
    return fold(word).removesuffix(".").removesuffix(".0")


def id_codes(cells: Cells, known: dict[str, int]) -> np.ndarray:
    """Number ids by first appearance, with -1 for none. They never pass through a float."""
    column = _arrow(cells.reshape(-1) if isinstance(cells, np.ndarray) and cells.size == len(cells) else cells)
    if pa.types.is_nested(column.type):
        raise CellError(0, "an episode id is one number or text. Set data.columns.episode")
    if pa.types.is_temporal(column.type):
        column = pa.array(arrow_seconds(column))
    encoded = (column.cast(pa.string()) if pa.types.is_null(column.type) else column).dictionary_encode()
    # As text, so that 7 in one shard or block is the "7" or the 7.0 of another.
    labels = [
        " ".join(str(label).split()).strip(PADDING).removesuffix(".0") for label in encoded.dictionary.to_pylist()
    ]
    codes = [-1 if label in ("", "nan") else known.setdefault(label, len(known)) for label in labels]
    return np.array([*codes, -1], np.int32)[encoded.indices.fill_null(len(codes)).to_numpy()]


def array_of(cells: pa.Array) -> np.ndarray:
    try:
        return _numbers(cells, None)[0]
    except CellError as error:
        raise ValueError(error.problem) from None


def _arrow(cells: Cells) -> pa.Array:
    if isinstance(cells, np.ndarray):
        if cells.ndim > 1 or cells.dtype.kind in "cV":
            raise CellError(0, f"its {cells.dtype} rows of shape {cells.shape[1:]} cannot be read as this")
        coarse = cells.dtype.kind in "Mm"
        kind = (
            f"{cells.dtype.kind}8[us]" if coarse else str if cells.dtype.kind == "S" else cells.dtype.newbyteorder("=")
        )
        cells = cells.astype(kind, copy=False)
        return pa.array(cells.tolist() if cells.dtype.kind in "OU" else cells)
    cells = cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells
    return cells.cast(pa.string()) if cells.type in (pa.large_string(), pa.string_view()) else cells


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def _has_fractions(text: pa.Array, numbers: np.ndarray, decimal: str | None) -> bool:
    mark = "," if decimal == "comma" else "."
    # One fraction settles it, so most columns of floats skip the scan.
    if pc.match_substring(text[:16], mark).true_count or pc.match_substring(text, mark).true_count:
        return True
    return bool((numbers > np.floor(numbers)).any())


def _numbers(cells: Cells, decimal: str | None) -> tuple[np.ndarray, bool]:
    """An array with a leading row axis and NaN where a cell is empty, and whether it was written with fractions."""
    if isinstance(cells, np.ndarray):
        masked = np.ma.is_masked(cells)
        return np.ma.filled(cells.astype(float), np.nan) if masked else np.asarray(cells), cells.dtype.kind == "f"
    if isinstance(cells.type, pa.FixedShapeTensorType) and not cells.null_count:
        return _numbers(cells.to_numpy_ndarray(), decimal)
    cells = _arrow(cells.storage if isinstance(cells, pa.ExtensionArray) else cells)
    if isinstance(cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _from_lists(cells, decimal)
    if pa.types.is_string(cells.type):  # within a list
        reader = ColumnReader("observation", exact=True)
        if (text := reader.add(cells, decimal, len(cells))) is not None:
            reader.add_text(text, spelled_numbers(text, decimal), decimal)
        if (column := reader.finish()).categories:
            raise CellError(0, f"{column.categories[0][:40]!r} is not a number. Give each category its own column")
        return column.values, column.has_fractions
    if pa.types.is_temporal(cells.type):
        return arrow_seconds(cells), True
    if pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(pa.int8())
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.float64())
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells.to_numpy(zero_copy_only=False), pa.types.is_floating(cells.type)
    raise CellError(0, f"it holds {cells.type}, not numbers. Choose other columns with data.columns")


def _from_lists(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, bool]:
    lengths = pc.list_value_length(cells).fill_null(0).to_numpy()
    filled = np.flatnonzero(lengths)
    if not len(filled):
        return np.full(len(cells), np.nan), False
    width = int(np.median(lengths[filled]))
    if len(odd := filled[lengths[filled] != width]):
        raise CellError(int(odd[0]), f"it holds {lengths[odd[0]]} values where others hold {width}. Mend it")
    try:
        values, has_fractions = _numbers(cells.flatten(), decimal)
    except CellError as error:
        raise CellError(int(filled[error.row // width]), error.problem) from None
    values = values.reshape(len(filled), width, *values.shape[1:])
    if len(filled) < len(cells):
        values, present = np.full((len(cells), *values.shape[1:]), np.nan), values
        values[filled] = present
    return values, has_fractions


def _vectors(text: pa.Array, decimal: str | None, role: str) -> pa.Array | None:
    """Cells such as "[0.1, 0.2]" as lists of their entries."""
    if not pc.starts_with(text, "[").true_count and not pc.starts_with(text, "(").true_count:
        return None
    text = pc.if_else(pc.match_substring_regex(text, f"(?i)^(|none|{_MISSING.pattern})$"), None, text)

    def all_match(pattern: str) -> bool:
        return pc.match_substring_regex(text, f"(?s)^({pattern})$").true_count == len(text) - text.null_count

    may_be_pairs = role in ("observation", "action")
    if may_be_pairs and all_match(r"\([1-9]\d{0,2}(,\d{3})+\)"):
        row = int(_mask(text.is_valid()).argmax())
        problem = "can be a vector or a negative number. Write vectors in square brackets, and negatives with a minus"
        raise CellError(row, f"{str(text[row])!r} {problem}")
    tight = may_be_pairs and decimal != "comma" and not all_match(r"\([1-9]\d{0,2}(,\d{3})+\.\d+\)")
    if all_match(r"\[.*\]|\(.*,.*\)" if tight else r"\[.*\]|\(.*, .*\)"):
        return pc.split_pattern_regex(pc.utf8_trim(text, "[](), \n"), r"[\s,\[\]]+")
    return None

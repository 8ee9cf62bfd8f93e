"""How a log is to be read, wherever it comes from."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator, field_validator

from lightsac.settings.options import Count, NonNegative, Number, Options, Positive

Role = Literal[
    "observation", "action", "reward", "next_observation",
    "terminated", "truncated", "done", "last", "first", "episode", "step",
    "action_mask", "next_action_mask",
]  # fmt: skip

# What the reader concludes from the data itself. Each can be turned off.
Rule = Literal[
    "sentinels",  # -9999 among temperatures, and Bad among categories, are dead cells
    "fixed_step",  # `done` at one fixed step is refused until it is explained
    "normalised_actions",  # so are actions that fill [-1, 1] within wider bounds
    "action_observed",  # an action that is also an observation is refused
    "turns",  # so are sources that take turns, where a column tells them apart
    "resets",  # a last successor that is plainly the state after a reset is not used
    "time_column",  # a column of times orders the rows, though nobody named it
    "unfit_times",  # if it cannot, the log is refused
    "rare_times",  # times with a zone's name, 24:00 or no year, and Excel's and Unix's counts, are found too
    "false_step",  # a column named t is a step count only if it behaves as one
    "outages",  # under irregular sampling, a very long pause ends an episode
    "rounded_clock",  # a second that a rounded clock skips or repeats is no gap and no duplicate
    "running_on",  # by the times, the row after data.time_limit is still a successor
    "joins",  # files with different columns are joined, and columns that are written on change need data.hold
    "masks",  # action_mask columns are used
    "padding",  # *_is_pad columns are neither observations nor actions
    "narrow_patterns",  # a pattern leaves out the columns of other roles
    "mixed_folders",  # a workbook or .txt file that is named like a folder's CSV files is read with them
    "hidden_sheets",  # a hidden sheet is left out
    "late_keys",  # a JSON key counts wherever it first appears
    "lerobot",  # a LeRobot dataset's columns have their roles
    "lerobot_done",  # its next.done at the greatest length is a time limit
]
PUBLISHED: list[Rule] = ["sentinels", "fixed_step", "normalised_actions", "turns", "resets"]  # taken at their word


def _or_else(message: str) -> WrapValidator:
    """One message for a value that may take several forms, in place of one for each form."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _as_a_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _low_then_high(pair: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = pair
    if low is None and high is None:
        raise ValueError("give a lower or an upper limit, as in [null, 38]")
    if low is not None and high is not None and low >= high:
        raise ValueError("the lower limit comes first, and must lie below the upper")
    return pair


Selection = str | list[str]
Names = Annotated[str | Annotated[list[str], Field(min_length=1)], _or_else("give a name, or a list of them")]
Columns = Annotated[Selection | dict[str, Selection], _or_else("give a name, a pattern, or a list of them")]
Bound = Annotated[float | list[float], _or_else("give one number, or a list with one for each column")]
Side = Annotated[Count, Field(ge=8)]
Limit = Annotated[tuple[Number | None, Number | None], AfterValidator(_low_then_high)]
ActionRate = Annotated[
    Positive | list[Positive | None] | dict[str, Positive | None],
    _or_else("give a number greater than 0, or one for each column, as a list or by name"),
]


class LongTable(Options):
    tag: str | None = None
    """The column that names each row's signal. Without it, each file holds one signal, under the file's name."""
    value: str
    """The column of the readings."""


class PartSettings(Options):
    weights: Annotated[list[NonNegative], Field(min_length=2)] | None = None
    """Of several logs, each one's share of a batch. By default every row is as likely."""
    episodes: Annotated[Count | list[Count], _or_else("give a whole number from 1, or one for each log")] | None = None
    """Only the first so many episodes are used, of each log. Several logs may have a number each."""
    top_percent: Annotated[Positive, Field(le=100)] | None = None
    """Only this percentage of the episodes is used, those with the highest returns."""


class CameraSettings(Options):
    cameras: Annotated[list[str] | None, BeforeValidator(_as_a_list)] = None
    """The cameras that are observed, such as `[top,wrist]`. By default all are, or those of the environment."""
    resize: Annotated[Side | tuple[Side, Side], _or_else("give 8 pixels or more, or [height,width]")] | None = None
    """The side of the square to which images are resized, or `[height,width]`. The policy takes full-size frames."""

    @property
    def frame_size(self) -> tuple[int, int] | None:
        return (self.resize, self.resize) if isinstance(self.resize, int) else self.resize


class ReadingSettings(CameraSettings):
    columns: dict[str, Columns | None] | None = None
    """For each role, such as `observation` or `step`, its columns. By default they are known by their names."""
    derive: dict[str, str | float] | None = None
    """New columns, each from an SQL expression."""
    kind: Literal["record", "episodes"] | None = None
    """A plant's running `record`, whose times join its files and show its gaps, or `episodes` that a program logged.
    By default it is a record if `derive`, `missing`, `max_gap`, `date_format`, `long` or `hold` is set."""
    missing: Literal["refuse", "previous", "cut"] = "refuse"
    """What becomes of a dead cell: the log is refused, it takes the `previous` value, or its row is `cut`."""
    max_gap: Annotated[Positive | str, _or_else("give a number above 0, or a time such as 45min")] | None = None
    """A longer pause ends an episode: `45min`, or a number in seconds or in the step column's units."""
    date_format: str | None = None
    """`day_first`, `month_first`, `unix`, `unix_ms`, `excel`, or a pattern such as `'%d/%m/%Y %H:%M'`."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark of numbers in text. By default it is detected."""
    categories: dict[str, list[str]] | None = None
    """For a column of texts, its categories in order."""
    long: LongTable | None = None
    """Reads a table with one row for each tag and time, as in `{tag: Name, value: Reading}`."""
    hold: list[str] | None = None
    """The columns that are written on change, or more slowly, and hold their last value."""
    time_limit: Count | None = None
    """An episode ends after this many steps, and counts as truncated there even if it is flagged terminal."""
    unflagged_ends: Literal["truncated", "terminated"] = "truncated"
    """What the ends are that only ids, markers, restarts or successors show."""
    action_kind: Literal["continuous", "discrete"] | None = None
    """By default the values decide."""
    action_low: Bound | None = None
    """The lower bound of the actions, or the first class. By default the environment's, or else the log's."""
    action_high: Bound | None = None
    """The upper bound of the actions, or the last class."""
    rescale_actions: bool = False
    """Maps actions from `action_low` and `action_high` to the environment's bounds."""
    action_rate: ActionRate | None = None
    """The largest move of an action in one step, in its units: a number, or one for each column."""
    exogenous: list[str] | None = None
    """The observed columns that no action moves, such as set points and the weather."""
    limits: dict[str, Limit] | None = None
    """The range in which an observed column must stay, as in `{Level: [null, 38]}`."""
    rules_off: list[Rule] = Field(default=[])
    """Rules of reading that do not apply to this log, such as `sentinels` where -9999 is a real value."""

    @field_validator("hold", "exogenous", "rules_off", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return _as_a_list(value)

    def follows(self, rule: Rule) -> bool:
        return rule not in self.rules_off


class FileSettings(ReadingSettings):
    path: str
    """A file, or a folder of files. A list names several logs, each a path, a Minari id or a short name."""
    delimiter: str | None = None
    """One character, or `comma`, `semicolon`, `tab` or `space`. By default it is detected."""
    header_line: Count | None = None
    """The line of the columns' names, counting from 1. By default it is detected."""
    header: Annotated[list[str], Field(min_length=1)] | None = None
    """The names of the columns of a file that has no header. With `header_line`, they replace that line's."""
    encoding: str | None = None
    """UTF-8 and Windows-1252 are detected, and UTF-16 and UTF-32 by their byte-order mark. Name any other."""
    sheet: str | None = None
    """The one sheet of a workbook to read."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        character = DELIMITER_NAMES.get(delimiter or "", delimiter)
        if character is not None and (len(character.encode()) != 1 or character in '"\r\n'):
            raise ValueError("give one character, or tab, comma, semicolon or space")
        return delimiter


class FilesSettings(FileSettings):
    path: Names  # type: ignore[assignment]


DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}

"""Signs that a sensor's values are not readings: sentinels, frozen runs, and echoes of the action."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from lightsac.datasets.log import Log
from lightsac.tables.sql import literal

_SENTINEL = re.compile(r"-?(9{3,}(\.9+|\.25)?|3276[78]|6553[456]|3276\.[78]|6553\.5|.*e\+(09|[1-3]\d))|-99(\.9+)?")
_ERROR_WORD = re.compile(
    r"bad([ _]?(input|quality|value|data|total|comm\w*|sensor\w*|not\w*|config\w*|out\w*))?|(i/o[ _])?time[ _]?out"
    r"|(comms?|communication|calc|scan|sensor|device)[ _](fail\w*|error|off|timeout)|no[ _](data|sample|result|value)"
    r"|not[ _]connect(ed)?|intf[ _]shut|pt[ _]created|arc[ _]off-?line|(over|under)[ _]range|invalid([ _]data)?|\?+",
    re.IGNORECASE,
)
_SHORTEST_FROZEN = 10
_MOST_COMPARED = 20_000  # rows, spread over the log
_MOST_WARNINGS = 12


def named_signals(log: Log, role: str) -> Iterator[tuple[dict, np.ndarray]]:
    """Each entry of `log.names` with its values."""
    for entry in (log.names or {}).get(role, ()):
        values = getattr(log, role)
        for key in entry["path"]:
            values = values[key]
        yield entry, values.reshape(len(values), -1)[:, entry["index"]]


def signal_warnings(log: Log, moment: Callable[[int], str]) -> list[str]:
    """`moment` says when a step was."""
    observations, actions = (
        {entry["name"]: values for entry, values in named_signals(log, role) if not entry["categories"]}
        for role in ("observation", "action")
    )
    warnings = []
    for name, values in (observations | actions | {log.columns["reward"][0]: log.reward}).items():
        values = np.ascontiguousarray(values)
        warnings += [sentinel_warning(name, code, count) for code, count in sentinels(values).items()]
        if name in observations and (run := frozen_run(values)):
            warnings.append(frozen_warning(name, values[run[0]], run[1], moment(run[0])))
    # A value that follows from the past alone cannot leak, however slowly the action moves.
    past = {
        entry["name"] for entry, _ in named_signals(log, "observation") if "lag" in (entry["expression"] or "").lower()
    }
    others = {name: values for name, values in observations.items() if name not in actions and name not in past}
    warnings += [echo_warning(name, action) for name, action in echoes(others, actions).items()]
    more = len(warnings) - _MOST_WARNINGS
    return warnings[:_MOST_WARNINGS] + [f"{more:,} more columns look suspicious in these ways."] * (more > 0)


def sentinels(values: np.ndarray) -> dict[float, int]:
    """Codes that loggers write for "no reading", where they lie far from every real value, and their counts."""
    found: dict[float, int] = {}
    for extreme in (np.fmin, np.fmax):
        code = extreme.reduce(values) if len(values) else np.nan
        if not _SENTINEL.fullmatch(f"{code:.7g}"):
            continue
        rest = values[np.isfinite(values) & (np.abs(values) < abs(code))]
        low, high = np.quantile(rest, [0.01, 0.99]) if len(rest) else (code, code)
        if max(low - code, code - high) > high - low:
            found[float(str(code))] = int(np.count_nonzero(values == code))
    return found


def error_words(categories: list[str] | None) -> list[str]:
    """What historians write for "no reading". Among texts, nothing else tells it from a state of the plant."""
    return [word for word in categories or () if _ERROR_WORD.fullmatch(word)]


def frozen_run(values: np.ndarray) -> tuple[int, int] | None:
    """The first row and the length of the longest standstill, in a signal that otherwise keeps moving."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    if lengths.max() < _SHORTEST_FROZEN or len(starts) < 2 * _SHORTEST_FROZEN:
        return None
    long = np.flatnonzero(lengths >= max(_SHORTEST_FROZEN, 5 * np.quantile(lengths, 0.95, method="lower")))
    levels, counts = np.unique(values[starts[long]], return_counts=True)
    # Zero, and a level that it comes back to, are where a signal rests: sunlight at night, or a limit.
    unusual = long[np.isin(values[starts[long]], levels[(counts < 3) & (levels != 0)])]
    unusual = unusual[~np.isin(values[starts[unusual]], np.array(list(sentinels(values)), values.dtype))]
    if not len(unusual):
        return None
    longest = unusual[lengths[unusual].argmax()]
    return int(starts[longest]), int(lengths[longest])


def echoes(signals: dict[str, np.ndarray], actions: dict[str, np.ndarray]) -> dict[str, str]:
    """The signals that change with an action in the same row, and that action."""
    if not signals or not actions or (count := len(next(iter(actions.values())))) < 20:
        return {}
    rows = np.unique(np.linspace(1, count - 1, min(_MOST_COMPARED, 4_000_000 // len(signals))).astype(int))

    def changes(columns: dict[str, np.ndarray]) -> np.ndarray:
        steps = np.column_stack([values[rows].astype(np.float64) - values[rows - 1] for values in columns.values()])
        steps = np.nan_to_num(steps, posinf=0, neginf=0)
        limit = np.quantile(np.abs(steps), 0.98, axis=0)  # so that a few sentinels do not hide it
        steps = np.clip(steps, -limit, limit)
        return steps / (np.linalg.norm(steps, axis=0) + 1e-30)

    likeness = np.abs(changes(signals).T @ changes(actions))
    names = list(actions)
    return {name: names[row.argmax()] for name, row in zip(signals, likeness, strict=True) if row.max() > 0.95}


def sentinel_warning(name: str, code: float, count: int) -> str:
    return (
        f"{name} holds {code:g} in {count:,} rows, far from its other values, as loggers do for no reading. "
        f"Make those dead cells with {without_sentinels(name, [code])} under data.derive, and set data.missing."
    )


def error_word_warning(name: str, words: list[str]) -> str:
    return (
        f"{name} has {', '.join(map(repr, words))} among its categories, as loggers write for no reading. Make those "
        f"dead cells with {name}: {without_words(name, words)} under data.derive, and set data.missing. If they are "
        "states of the plant, list all categories in data.categories."
    )


def without_words(name: str, words: list[str], expression: str | None = None) -> str:
    return "nullif(" * len(words) + (expression or _quoted(name)) + "".join(f", {literal(word)})" for word in words)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def without_sentinels(name: str, codes: list[float]) -> str:
    expression = quoted = _quoted(name)
    for code in codes:
        exact = abs(code) < 1e7  # larger ones are rounded on their way through float32
        expression = (
            f"nullif({expression}, {code:.7g})"
            if exact
            else f"if(abs({quoted}) < {abs(code) / 2:.1g}, {expression}, NULL)"
        )
    return expression


def frozen_warning(name: str, value: float, length: int, start: str) -> str:
    return f"{name} froze at {value:g} for {length:,} rows from {start}, though it moves elsewhere. Check the sensor."


def echo_warning(name: str, action: str) -> str:
    return (
        f"{name} moves with the action {action} in the same row. If it is measured after the action, it leaks the "
        "action into the observation: leave it out, or use its lag. If the controller acts on it alone, keep it."
    )

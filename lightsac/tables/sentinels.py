"""What loggers write in place of a reading."""

import re

import numpy as np

_SENTINEL = re.compile(r"-?(9{3,}(\.9+|\.25)?|3276[78]|6553[456]|3276\.[78]|6553\.5|.*e\+(09|[1-3]\d))|-99(\.9+)?")
_ERROR_WORD = re.compile(
    r"bad([ _]?(input|quality|value|data|total|comm\w*|sensor\w*|not\w*|config\w*|out\w*))?|(i/o[ _])?time[ _]?out"
    r"|(comms?|communication|calc|scan|sensor|device)[ _](fail\w*|error|off|timeout)|no[ _](data|sample|result|value)"
    r"|not[ _]connect(ed)?|intf[ _]shut|pt[ _]created|arc[ _]off-?line|(over|under)[ _]range|invalid([ _]data)?|\?+",
    re.IGNORECASE,
)
_MOST_CODES = 3  # on each side, such as -9999 and -999


def sentinels(values: np.ndarray) -> dict[float, int]:
    """Codes such as -9999, where they lie far from every real value, and their counts."""
    found: dict[float, int] = {}
    for extreme in (np.fmin, np.fmax):
        rest = values
        for _ in range(_MOST_CODES):
            code = extreme.reduce(rest) if len(rest) else np.nan
            if not looks_like_a_code(code):
                break
            rest = rest[np.abs(rest) < abs(code)]
            if not len(rest) or not _stands_apart(float(code), rest):
                break
            found[float(str(code))] = int(np.count_nonzero(values == code))
    return found


def looks_like_a_code(value: float) -> bool:
    return bool(_SENTINEL.fullmatch(f"{value:.7g}"))


def is_sentinel(value: float, low: float, high: float) -> bool:
    """Of one reading, beside the range that a log held."""
    if low <= value <= high or not looks_like_a_code(value):
        return False
    return _stands_apart(value, np.array([low, high]))


def _stands_apart(code: float, rest: np.ndarray) -> bool:
    least, low, high, most = np.quantile(rest.astype(np.float64), [0, 0.01, 0.99, 1])
    if abs(code) >= 1e9:  # any number is taken for a code here, so it must be beyond a long tail too
        return abs(code) > 1000 * max(-least, most)
    if code > 0 and least == most:  # a switch between zero and full scale
        return False
    distance, gap = max(low - code, code - high), max(least - code, code - most)
    return bool(distance > high - low and gap > distance / 4)


def error_words(categories: list[str] | None) -> list[str]:
    """What historians write for "no reading". Among texts, nothing else tells it from a state of the plant."""
    return [word for word in categories or () if _ERROR_WORD.fullmatch(word)]

"""How a log is to be read, wherever it comes from."""

from typing import Annotated

from pydantic import AfterValidator

from lightsac.settings.options import Number, Positive


def _low_then_high(pair: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = pair
    if low is None and high is None:
        raise ValueError("give a lower or an upper limit, as in [null, 38]")
    if low is not None and high is not None and low >= high:
        raise ValueError("the lower limit comes first, and must lie below the upper")
    return pair


Limits = dict[str, Annotated[tuple[Number | None, Number | None], AfterValidator(_low_then_high)]]
ActionRate = Positive | list[Positive | None] | dict[str, Positive | None]

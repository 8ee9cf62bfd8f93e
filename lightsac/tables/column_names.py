"""Column names as people write them: with units, in any case, and with anything in them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from lightsac.core.errors import UserError, did_you_mean
from lightsac.core.text import listed

UNFILLED = "???"  # in a config, a value that the user has yet to give


class Undecided(UserError):
    """The table can be read and shown, but a setting has yet to say what it means."""


class ColumnIndex:
    """Finds columns by what a user types."""

    def __init__(self, names: Iterable[str], where: str) -> None:
        self.names, self.where = list(dict.fromkeys(names)), where
        self._by_spelling: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(4)]
        for name in self.names:
            for index, spelling in zip(self._by_spelling, _spellings(name), strict=True):
                index[spelling].append(name)

    def named(self, wanted: str) -> list[str]:
        """By its exact name, else in any case, else without its unit or its last quote."""
        keys = (wanted, fold(wanted), fold(wanted), fold(wanted))
        return next((index[key] for index, key in zip(self._by_spelling, keys, strict=True) if key in index), [])

    def matching(self, wanted: str) -> list[str]:
        pattern = wanted.lower().replace("[", "[[]")
        return [name for name in self.names if fnmatchcase(name.lower(), pattern)] or [
            name for name in self.names if fnmatchcase(split_unit(name)[0].lower(), pattern)
        ]

    def one(self, wanted: str, setting: str) -> str:
        found = self.named(wanted)
        if len(found) > 1:
            raise UserError(f"{self.where}: {wanted!r} ({setting}) could be {listed(found)}. Give the whole name.")
        if not found:
            raise self.lacks(wanted, setting)
        return found[0]

    def lacks(self, wanted: str, setting: str) -> UserError:
        return UserError(
            f"{self.where} has no column {wanted!r} ({setting}).{did_you_mean(wanted, self.names)} "
            f"Its columns are: {listed(self.names)}."
        )


def split_unit(name: str) -> tuple[str, str | None]:
    """ "Zone Temp (°C)" is Zone Temp in °C. The 0 of obs[0] is no unit."""
    found = re.search(r"[(\[（]([^()\[\]（）]*)[)\]）]\Z", name)
    if found and (short := name[: found.start()].rstrip()) and re.search(r"[^\d\s,]", found[1]):
        return short, found[1].strip()
    return name, None


@lru_cache(maxsize=1 << 16)
def plain(name: str) -> str:
    """NextObs[0], next-obs.0 and "NEXT OBS 0" are all next_obs_0. A unit in brackets is no part of it."""
    name = re.sub(r"\s[(\[][^\d)\]][^)\]]*[)\]]$", "", name)
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def fold(text: str) -> str:
    """The same for all ways to type one name."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def natural_order(name: object) -> list[Any]:
    """A sort key that puts part-2 before part-10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(name)))]


def _spellings(name: str) -> tuple[str, ...]:
    return name, fold(name), fold(split_unit(name)[0]), fold(name.rstrip("\"'"))

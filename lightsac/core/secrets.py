"""Passwords and the like stay out of everything that a run stores, prints or uploads.

A value from `${oc.env:NAME}` is stored as that reference. One that was typed under a name such as `password` is stored
as `???`, and must be given again.
"""

import os
import re
from collections.abc import Callable
from typing import Any

import yaml

from lightsac.core.errors import UserError

WITHHELD = "???"
SECRET_NAME = re.compile(
    r"(?i)token|(.*_)?(password|passwd|pwd|authorization|passphrase|secret|(api|secret)_?key|(access|auth|api|hf)_token)"
)
# As in tcp://user:SECRET@host, Password=SECRET; or ?token=SECRET
SECRET_IN_TEXT = re.compile(
    r"(?i)(://[^/:@\s]*:(?=[^/@\s]+@)|\b(?:password|passwd|pwd)[=:]|[?&](?:token|api_?key)=)(?!['\"]?\$\{)[^@;&,}\s]+"
)
REFERENCE = re.compile(r"\$\{oc\.env:(\w+)\}")
DECODED_REFERENCE = re.compile(r"\$\{oc\.decode:\$\{oc\.env:(\w+)\}\}")

# A key's last name, its value, and what is stored instead. Copies of a setting lie in several places.
Secrets = list[tuple[str, Any, str]]


def is_secret_name(key: str) -> bool:
    return bool(SECRET_NAME.fullmatch(key.rpartition(".")[2]))


def without_secrets(text: str) -> str:
    return SECRET_IN_TEXT.sub(lambda found: found[1] + WITHHELD, text)


def reference_to(variable: str, decoded: bool = False) -> str:
    reference = f"${{oc.env:{variable}}}"
    return f"${{oc.decode:{reference}}}" if decoded else reference


def concealed(settings: Any, secrets: Secrets) -> Any:
    def conceal(key: str, value: Any) -> Any:
        for name, secret, reference in secrets:
            if name == key.rpartition(".")[2] and value == secret:
                return reference
        is_typed_secret = is_secret_name(key) and type(value) in (str, int) and value != ""
        if is_typed_secret and "${oc.env:" not in str(value):
            return WITHHELD
        return without_secrets(value) if isinstance(value, str) else value

    return map_values(conceal, settings)


def revealed(settings: Any, found: Secrets | None = None) -> Any:
    """A reference to a variable that is not set stays as it is. The others are added to `found`."""

    def reveal(key: str, value: Any) -> Any:
        names = REFERENCE.findall(value) if isinstance(value, str) else []
        if not names or not all(name in os.environ for name in names):
            return value
        if DECODED_REFERENCE.fullmatch(value):
            secret = yaml.safe_load(os.environ[names[0]])
        else:
            secret = REFERENCE.sub(lambda reference: os.environ[reference[1]], value)
        if found is not None:
            found.append((key.rpartition(".")[2], secret, value))
        return secret

    return map_values(reveal, settings)


def require_known(settings: Any, prefix: str = "") -> None:
    """After `revealed`, for the settings that are about to be used."""

    def check(key: str, value: Any) -> None:
        if not isinstance(value, str):
            return
        is_partly_withheld = any(found[0].endswith(WITHHELD) for found in SECRET_IN_TEXT.finditer(value))
        if is_partly_withheld or (value == WITHHELD and is_secret_name(key)):
            raise UserError(f"{key} is not stored with a run. Give it again, or as {key}=${{oc.env:VARIABLE}}.")
        if reference := REFERENCE.search(value):
            raise UserError(f"{key} comes from the environment variable {reference[1]}, which is not set. Set it.")

    map_values(check, settings, prefix)


def map_values(function: Callable[[str, Any], Any], settings: Any, key: str = "") -> Any:
    """`function` gets each plain value with its dotted key. The entries of a list share the list's key."""
    if isinstance(settings, dict):
        return {name: map_values(function, x, f"{key}.{name}".lstrip(".")) for name, x in settings.items()}
    if type(settings) in (list, tuple):
        return type(settings)(map_values(function, x, key) for x in settings)
    return function(key, settings)

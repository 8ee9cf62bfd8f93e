"""Writes docs/reference.md, and the settings in each algorithm's file under conf/algo, from the settings classes.

Run it after changing a setting: python docs/generate.py
"""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import lightsac
from lightsac.commands.train.defaults import algorithm_files
from lightsac.run.config import documented_keys
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.described import Key, keys_of

INTRODUCTION = """\
# Reference: every key

```bash
lightsac help eval
lightsac help cql
lightsac algo=cql algo.penalty_weight=1 --cfg job
```

The first two print parts of this page in a terminal. The last prints the values that a run would use.
The keys that read a file are in [data.md](data.md). `python docs/generate.py` makes this page from the code.
"""
COMMON = {key.name: key for key in keys_of(AlgorithmSettings)}


def own_keys(name: str) -> dict[str, list[Key]]:
    """All of an algorithm's `algo.` keys, and those `net.` keys in which it differs from the others."""
    keys = list(keys_of(getattr(lightsac, name).Settings))
    net = [key for key in keys if key.name.startswith("net.") and key != COMMON.get(key.name)]
    return {
        "algo": [key for key in keys if "." not in key.name],
        "net": [key._replace(name=key.name.removeprefix("net.")) for key in net],
    }


def algorithm_yaml(name: str, text: str) -> str:
    """The opening comment, interpolations and any other section stay as they are."""
    opening = re.match(r"(#.*\n)*", text)[0]
    kept = dict(re.findall(r"(?m)^  (\w+): (\$\{.*\})$", text))
    lines = [opening + "defaults:", "  - /network_defaults", "  - _self_", ""]
    for section, keys in own_keys(name).items():
        lines += [f"{section}:"] * bool(keys) + [f"  _target_: lightsac.{name}"] * (section == "algo")
        for key in keys:
            lines += textwrap.wrap(key.description, 120, initial_indent="  # ", subsequent_indent="  # ")
            lines.append(f"  {key.name}: {kept.get(key.name, key.typed)}")
    others = re.findall(r"(?m)^(?!defaults|algo|net)\w+:.*\n(?:  .*\n)*", text)
    return "\n".join(lines) + "\n" + "".join(others)


def table(title: str, keys: Iterable[Key], before: str = "") -> str:
    rows = [f"| `{key.name}` | `{key.typed}` | {key.description.replace('|', '&#124;')} |" for key in keys]
    head = ["", "| Key | Default | Meaning |", "|---|---|---|"] if rows else []
    return "\n".join(["", title, *["", before] * bool(before), *head, *rows, ""])


def reference() -> str:
    keys = documented_keys()
    pages = [INTRODUCTION, table("## The run", [key for key in keys if "." not in key.name])]
    nested = groupby((key for key in keys if "." in key.name), lambda key: key.name.partition(".")[0])
    pages += [table(f"## `{section}.`", group) for section, group in nested]
    algorithms = {
        name: [key._replace(name=f"{section}.{key.name}") for section, own in own_keys(name).items() for key in own]
        for name in sorted(algorithm_files())
    }
    everything = [key for own in algorithms.values() for key in own]
    usual = {key.name: key for key in sorted(everything, key=everything.count) if everything.count(key) > 2}
    usual = {name: key for name, key in usual.items() if name.startswith("algo.")}
    shared = [usual[name] for name in dict.fromkeys(key.name for key in everything) if name in usual]
    caveat = (
        "These are the usual defaults. Where an algorithm has another, its own section below lists the key again.\n"
        "A key that would have no effect, such as `algo.tau` in CrossQ, is refused."
    )
    pages.append(table("## `algo.` keys that several algorithms have", shared, caveat))
    for name, own in algorithms.items():
        lacks = ", ".join(f"`{key.name[5:]}`" for key in shared if key.name not in {x.name for x in own})
        said = getattr(lightsac, name).__doc__.splitlines()[0] + (
            f" Of the keys above, it lacks {lacks}." * bool(lacks)
        )
        title = f"## `algo={algorithm_files()[name].stem}`"
        pages.append(table(title, [key for key in own if key not in shared], said))
    return "".join(pages)


def generated() -> dict[Path, str]:
    files = {file: algorithm_yaml(name, file.read_text("utf-8")) for name, file in algorithm_files().items()}
    return files | {Path(__file__).with_name("reference.md"): reference()}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, "utf-8")

"""Writes docs/reference.md, and the settings in each algorithm's file under conf/algo, from the code.

Run it after changing a setting: python docs/generate.py
"""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import lightsac
from lightsac.algos.support import CONFLICTS, FEATURES
from lightsac.run.compose.defaults import algorithm_files
from lightsac.run.config import documented_keys
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.described import Key, keys_of

INTRODUCTION = """\
# Reference: every key, and what each algorithm supports

```bash
lightsac help eval
lightsac help cql
lightsac algo=cql algo.penalty_weight=1 --cfg job
```

The first two print parts of this page in a terminal. The last prints the values that a run would use.
[Data](data.md) explains the keys that read a file, and the [last section](#what-each-algorithm-supports) says which
algorithm has which feature. `python docs/generate.py` makes this page from the code.
"""
SUPPORT = """
## What each algorithm supports

{support}

Every algorithm but DQN takes continuous actions. A preset supports what its algorithm does.
{need_data} can act online only together with a log (`data.mix`), or after training on one (`init_from`). If you ask for
an empty cell, lightsac refuses the command before training.

{features}

With memory, padding would enter the batch statistics of CrossQ and FlashSAC. The distributions that TQC and FlashSAC
learn cannot be summed over discrete choices or over reward streams. FlashSAC scales rewards by its own episodes, so
logged or relabelled returns could lie outside the range of its distribution.

### Pairs that are refused

These cannot be combined, whatever the algorithm. Any other two features that an algorithm supports work together. A
network with memory runs eagerly, and refuses `compile=true`.

{conflicts}
"""
TURNED_ON_BY = {
    "online": "`env=...` without `data`",
    "offline": "`data=...` without `data.mix` or `rewards=gail`. An `env` is then only used to evaluate",
    "mix": "`data.mix=0.5`",
    "discrete": "discrete or hybrid actions, masks",
    "encoder": "images, `net.encoder`",
    "memory": "`net=gru`, `net=lstm`",
    "n_step": "`algo.n_step=3`",
    "prioritized": "`replay.prioritized=true`",
    "hindsight": "`replay.hindsight=future`",
    "rewards": "`rewards=curiosity`, `rewards=gail`",
    "seeds": "`seeds=[0,1,2]`",
    "ddp": "`trainer.devices=2`",
    "workers": "`workers=4`",
}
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
        if keys:
            lines.append(f"{section}:")
        if section == "algo":
            lines.append(f"  _target_: lightsac.{name}")
        for key in keys:
            lines += textwrap.wrap(key.description, 120, initial_indent="  # ", subsequent_indent="  # ")
            lines.append(f"  {key.name}: {kept.get(key.name, key.typed)}")
    others = re.findall(r"(?m)^(?!defaults|algo|net)\w+:.*\n(?:  .*\n)*", text)
    return "\n".join(lines) + "\n" + "".join(others)


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([head, "|" + "---|" * len(header), *body])


def table(title: str, keys: Iterable[Key], before: str = "") -> str:
    paragraphs = [title]
    if before:
        paragraphs.append(before)
    rows = [[f"`{key.name}`", f"`{key.typed}`", key.description.replace("|", "&#124;")] for key in keys]
    if rows:
        paragraphs.append(markdown_table(["Key", "Default", "Meaning"], rows))
    return "\n" + "\n\n".join(paragraphs) + "\n"


def support() -> str:
    classes = {file.stem: getattr(lightsac, name) for name, file in sorted(algorithm_files().items())}
    rows = [
        [f"`{algo}`", *("yes" if name in kind.supports else "" for name in FEATURES)] for algo, kind in classes.items()
    ]
    need_data = [f"`{algo}`" for algo, kind in classes.items() if kind.needs_data and "online" in kind.supports]
    settings = [[f"`{name}`", TURNED_ON_BY.get(name, FEATURES[name])] for name in FEATURES]
    pairs = [[f"`{one}` with `{other}`", reason] for (one, other), reason in CONFLICTS.items()]
    return SUPPORT.format(
        support=markdown_table(["`algo=`", *(f"`{name}`" for name in FEATURES)], rows),
        need_data=f"{', '.join(need_data[:-1])} and {need_data[-1]}",
        features=markdown_table(["Feature", "Turned on by"], settings),
        conflicts=markdown_table(["Pair", "Reason"], pairs),
    )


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
        said = getattr(lightsac, name).__doc__.splitlines()[0]
        if lacks:
            said += f" Of the keys above, it lacks {lacks}."
        title = f"## `algo={algorithm_files()[name].stem}`"
        pages.append(table(title, [key for key in own if key not in shared], said))
    return "".join([*pages, support()])


def generated() -> dict[Path, str]:
    files = {file: algorithm_yaml(name, file.read_text("utf-8")) for name, file in algorithm_files().items()}
    return files | {Path(__file__).with_name("reference.md"): reference()}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, "utf-8")

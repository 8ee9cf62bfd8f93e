"""Makes results.md from curves.csv: python experiments/defaults/table.py"""

from pathlib import Path

import numpy as np
import pandas
from recorded import CURVES, OFFLINE_CURVES, PUBLISHED_CURVES
from tabulate import tabulate
from tasks import ADROIT, ALGORITHMS, HALVES, LOGS, OFFLINE_ALGORITHMS, PUBLISHED, SEEDS, tasks_of

HEADER = ["Algorithm", "Task", "Steps", "Random", "Stable-Baselines3", "lightsac", "Share of their gain", "CPU time"]
INTRODUCTION = """\
# lightsac and Stable-Baselines3 at their defaults

`benchmark.py` makes this page. A return is the mean ± SD over seeds of the last evaluation, with the number of seeds if
it is not three. The gain is over random actions, and has no share where Stable-Baselines3 made none. CPU time is
lightsac's over theirs, with the evaluations, and without a compiler's own processes.
"""


def shown(returns: pandas.Series) -> str:
    if returns.empty:
        return "not run"
    digits = 2 if returns.abs().max() < 20 else 0
    text = f"{returns.mean():,.{digits}f}"
    if len(returns) > 1:
        text += f" ± {returns.std():,.{digits}f}"
    return text if len(returns) == len(SEEDS) else f"{text} ({len(returns)})"


def interquartile_mean(scores: list[float]) -> float:
    cut = len(scores) // 4
    return float(np.mean(sorted(scores)[cut : len(scores) - cut]))


def section(half: str, last: pandas.DataFrame) -> str:
    rows, means, missing = [], [], []
    for algo in ALGORITHMS:
        scores: dict[str, list[float]] = {"sb3": [], "lightsac": []}
        for task in tasks_of(algo, half):
            runs = last[(last["task"] == task.id) & last["algo"].isin([algo, ""])]
            random, theirs, ours = (runs[runs["library"] == name] for name in ("random", *scores))
            if random.empty or theirs.empty or ours.empty:
                missing.append(f"{algo} on {task.id}")
                continue
            floor = random["return"].mean()
            gains = {"sb3": theirs["return"] - floor, "lightsac": ours["return"] - floor}
            share = f"{gains['lightsac'].mean() / gains['sb3'].mean():.0%}" if gains["sb3"].mean() > 0 else ""
            seconds = f"{ours['seconds'].mean() / theirs['seconds'].mean():.2f}"
            returns = [shown(x["return"]) for x in (random, theirs, ours)]
            rows.append([algo, task.id, f"{task.steps:,}", *returns, share, seconds])
            best = max(gain.max() for gain in gains.values())
            if best > 0:
                for name, gain in gains.items():
                    scores[name] += list(gain / best)
        if scores["sb3"]:
            means.append(
                f"{algo} {interquartile_mean(scores['lightsac']):.2f} to {interquartile_mean(scores['sb3']):.2f}"
            )
    parts = [f"## {half.capitalize()} tasks"]
    if rows:
        parts.append(tabulate(rows, HEADER, "github", disable_numparse=True))
        scale = "where random actions score 0 and a task's best run 1"
        parts.append(f"The interquartile mean over these runs, {scale}, lightsac's to theirs: {'; '.join(means)}.")
    if missing:
        parts.append(f"Not run: {', '.join(missing)}.")
    return "\n" + "\n\n".join(parts) + "\n"


def offline_section(last: pandas.DataFrame) -> str:
    rows = []
    for log in LOGS:
        runs = last[last["task"] == log.task]
        cells = [f"{x:,.0f}" for x in runs[runs["library"] == "data"]["return"]] or [""]
        for algo in OFFLINE_ALGORITHMS:
            own = runs[runs["algo"] == algo]
            minutes = f", {own['seconds'].max() / 60:.1f} min" if own["seconds"].notna().any() else ""
            cells.append(shown(own["return"]) + minutes)
        rows.append([log.task, f"{log.rows:,}", *cells])
    table = tabulate(rows, ["Task", "Rows", "The log", *OFFLINE_ALGORITHMS], "github", disable_numparse=True)
    return f"\n## Offline\n\n`offline.py` makes these runs. The minutes are the slowest seed's CPU time.\n\n{table}\n"


def adroit_section(last: pandas.DataFrame) -> str:
    rows = []
    for task in ADROIT:
        runs, (low, high) = last[last["task"] == task.id], task.references
        scores = 100 * (runs["return"] - low) / (high - low)
        for algo, published in task.published.items():
            rows.append(
                [task.id, shown(scores[runs["algo"] == ""]), algo, shown(scores[runs["algo"] == algo]), published]
            )
    table = tabulate(rows, ["Task", "The log", "Algorithm", "lightsac", "CORL"], "github", disable_numparse=True)
    return f"\n## Adroit\n\n`adroit.py` makes these runs. The scores are normalised as D4RL's are.\n\n{table}\n"


def published_section(last: pandas.DataFrame) -> str:
    rows = []
    for algo, task, published in PUBLISHED:
        runs = last[(last["task"] == task.id) & (last["algo"] == algo)]
        ours, theirs = (shown(runs[runs["library"] == name]["return"]) for name in ("lightsac", "sb3"))
        rows.append([algo, task.id, f"{task.steps:,}", ours, f"{published:,}", theirs])
    header = ["Algorithm", "Task", "Steps", "lightsac", "The Zoo, tuned", "Stable-Baselines3's defaults"]
    table = tabulate(rows, header, "github", disable_numparse=True)
    return f"\n## Longer runs\n\n`published.py` makes these runs.\n\n{table}\n"


def last_evaluations(path: Path) -> pandas.DataFrame:
    curves = pandas.read_csv(path, keep_default_na=False, na_values={"seconds": [""]})
    return curves.drop_duplicates(["library", "algo", "task", "seed"], keep="last")


def write_table() -> None:
    last = last_evaluations(CURVES)
    sections = [section(half, last) for half in HALVES]
    sections.append(published_section(last_evaluations(PUBLISHED_CURVES)))
    offline = last_evaluations(OFFLINE_CURVES)
    sections += [offline_section(offline), adroit_section(offline)]
    CURVES.with_name("results.md").write_text("".join([INTRODUCTION, *sections]), "utf-8")


if __name__ == "__main__":
    write_table()

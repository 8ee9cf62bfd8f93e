"""What a reader should know about the runs behind a figure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from lightsac.report.groups import SeedGroup
from lightsac.report.hyperparameters import varying_keys
from lightsac.report.runs import LoggedRun
from lightsac.report.text_output import first_few


def notes_on_runs(groups: Sequence[SeedGroup]) -> list[str]:
    """Each remark once, with the groups that it concerns, or with their task if it concerns all on it."""
    concerned: dict[tuple[str, str], dict[SeedGroup, None]] = defaultdict(dict)
    notes = []
    for group in groups:
        versions = [{package: str(number) for package, number in run.results.versions.items()} for run in group.runs]
        if mixed := varying_keys(versions):
            notes.append(f"{group.label} on {group.task_name} mixes versions of {', '.join(mixed)}.")
        for run in group.runs:
            for remark in remarks(run):
                concerned[remark][group] = None
    on_task = Counter(group.task for group in groups)
    for (what, why), some in concerned.items():
        spared = on_task - Counter(group.task for group in some)
        names = dict.fromkeys(f"{g.label} on {g.task_name}" if spared[g.task] else g.task_name for g in some)
        notes.append(f"{what} ({first_few(list(names))}): {why.removesuffix('.')}.")
    return notes


def remarks(run: LoggedRun) -> Iterator[tuple[str, str]]:
    results = run.results
    for requirement in results.unmet_requirements or ():
        yield "A requirement of the data is not met", str(requirement)
    if results.normalized_score_note not in (None, "no reference returns"):  # most tasks have none
        yield "No normalised score", str(results.normalized_score_note)
    if run.ended_early:
        yield "Some seeds ended early", f"{results.ended_by} ended them, and their last evaluation counts"
    if run.finished and results.env and results.return_mean is None:
        yield "No return", "some seeds were never evaluated. --metric train/return shows an online run's training"

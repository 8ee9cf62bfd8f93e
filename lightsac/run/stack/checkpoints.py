"""A stack has no checkpoint of its own. Each job gets the whole one that it would have had alone, and resuming joins
them again."""

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lightsac.core import checkpoint as checkpoints
from lightsac.loop.module import labels_of
from lightsac.run.checkpoint_io import AtomicCheckpointIO
from lightsac.run.recorder import RunRecorder, of_label


class Layout(NamedTuple):
    """How one entry of a checkpoint holds all runs."""

    take: Callable[[Any, int, int], Any]  # the entry, a run and the number of runs -> that run's entry
    join: Callable[[Sequence[Any]], Any]


def _take_turns(whole: Any, run: int, runs: int) -> Any:
    if not isinstance(whole, Tensor):
        return whole[run::runs]
    return whole[run::runs].clone() if whole.dim() else whole  # an optimiser's count of steps is shared


def _join_turns(parts: Sequence[Any]) -> Any:
    if not isinstance(parts[0], Tensor):
        return [x for turn in zip(*parts, strict=True) for x in turn]
    return torch.stack(list(parts), 1).flatten(0, 1) if parts[0].dim() else parts[0]


def _take_links(whole: Any, run: int, runs: int) -> Any:
    """Entries that are themselves numbers of rows, or negative for none."""
    own = torch.as_tensor(whole)[run::runs] // runs
    return own if isinstance(whole, Tensor) else own.tolist()


def _join_links(parts: Sequence[Any]) -> Any:
    links = [torch.as_tensor(part) for part in parts]
    whole = _join_turns([(x * len(parts) + run).where(x >= 0, x) for run, x in enumerate(links)])
    return whole if isinstance(parts[0], Tensor) else whole.tolist()


def _take_places(whole: Tensor, run: int, runs: int) -> Tensor:
    """Each row's environment, episode and step."""
    return torch.cat([_take_links(whole[:, :1], run, runs), whole[run::runs, 1:]], 1)


def _join_places(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([_join_links([x[:, :1] for x in parts]), _join_turns([x[:, 1:] for x in parts])], 1)


def _by_column(layout: Layout) -> Layout:
    return Layout(
        lambda whole, run, runs: layout.take(whole.T, run, runs).T.contiguous(),
        lambda parts: layout.join([x.T for x in parts]).T,
    )


# Weights, rows of replay and environments all take turns: entry i is that of run i % runs.
TURNS, LINKS = Layout(_take_turns, _join_turns), Layout(_take_links, _join_links)
DATA = "*DataModule/ranks/0/"
LAYOUTS = {
    "state_dict/*": TURNS,
    "optimizer_states/*/state/*/*": TURNS,
    "lightsac/rewards/largest": TURNS,
    "lightsac/training/ranks/0/noise": TURNS,
    "lightsac/training/window/sums/*": TURNS,
    "callbacks/RunRecorder/records": TURNS,
    DATA + "*generators": TURNS,
    DATA + "*priorities": TURNS,
    DATA + "*returns_to_go": TURNS,
    DATA + "buffer/replay/table": TURNS,
    DATA + "buffer/replay/following": LINKS,
    DATA + "buffer/replay/preceding": LINKS,
    DATA + "buffer/replay/open_rows": LINKS,
    DATA + "buffer/replay/added": Layout(lambda whole, run, runs: whole // runs, sum),
    DATA + "buffer/hindsight/timelines/steps": TURNS,
    DATA + "buffer/hindsight/timelines/places": Layout(_take_places, _join_places),
    DATA + "buffer/hindsight/timelines/rows": _by_column(LINKS),
    DATA + "buffer/hindsight/timelines/ends": _by_column(TURNS),
    DATA + "acting/envs/episodes": TURNS,
    DATA + "acting/rngs": TURNS,
    DATA + "acting/state": TURNS,
    DATA + "acting/noise/*": TURNS,
    DATA + "acting/tallies/*": TURNS,
}
SHARED = ("hyper_parameters", "loops", "lightsac/run", "lightsac/policy", "lightsac/training/ranks/0/globals")


def _rebuilt(parts: Sequence[Any], change: Callable[[Layout, Sequence[Any]], Any], path: str = "") -> Any:
    """The first of `parts`, with `change` applied to every entry that has a layout."""
    first = parts[0]
    if first is None or path in SHARED:
        return first
    for pattern, layout in LAYOUTS.items():
        if fnmatchcase(path, pattern):
            return change(layout, parts)
    inside = f"{path}/" if path else ""
    if isinstance(first, dict):
        return {key: _rebuilt([x.get(key) for x in parts], change, f"{inside}{key}") for key in first}
    if isinstance(first, list | tuple):
        return type(first)(_rebuilt([x[i] for x in parts], change, f"{inside}{i}") for i in range(len(first)))
    return first


class StackCheckpointIO(AtomicCheckpointIO):
    """`places` describe the stack's jobs. A job that has diverged keeps its last good checkpoint."""

    recorder: RunRecorder
    model: Any
    places: list[dict[str, Any]]

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        alive = dict(self.recorder.alive())
        places = [place | {"failed": run not in alive} for run, place in enumerate(self.places)]
        staged = {run: record.folder.last.with_name(".last.ckpt.next") for run, record in alive.items()}
        try:
            for run, record in alive.items():
                own = record.stamp(self._of_job(checkpoint, run))
                own["lightsac"]["run"]["stack"] = {"place": run, "places": places, "step": record.state["steps"]}
                checkpoints.write(record.without_secrets(own), staged[run])
            for run, record in alive.items():  # all at once, so that a kill leaves them at the same step
                os.replace(staged[run], record.folder.last)
        finally:
            for file in staged.values():
                file.unlink(missing_ok=True)
        self.after_saving[Path(path)]()

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        files = {file: checkpoints.read(file) for file in {record.folder.last for record in self.recorder.records}}
        parts = [files[record.folder.last] for record in self.recorder.records]
        whole = _rebuilt(parts, lambda layout, entries: layout.join(entries))
        whole["hyper_parameters"] = whole["hyper_parameters"] | self.model.settings_of(0).model_dump(mode="json")
        whole["lightsac"]["runs"] = len(parts)
        recorded = whole["callbacks"]["RunRecorder"]
        for run in self.recorder.stand_ins:
            recorded["records"][run] = recorded["records"][run] | {"error": "It had diverged"}
        for label, part in zip(self._labels(), parts, strict=True):
            pending = part["callbacks"]["RunRecorder"]["pending"]
            recorded["pending"] |= {f"{label}/{name}": x for name, x in pending.items() if name != "steps_done"}
        return whole

    def _of_job(self, checkpoint: dict[str, Any], run: int) -> dict[str, Any]:
        own = _rebuilt([checkpoint], lambda layout, whole: layout.take(whole[0], run, self.model.runs))
        described = self.model.weights_of(run)
        own["hyper_parameters"] = described["hyper_parameters"]
        own["lightsac"] = own["lightsac"] | described["lightsac"]
        recorded = own["callbacks"]["RunRecorder"]
        recorded["pending"] = of_label(recorded["pending"], self._labels()[run])
        return own

    def _labels(self) -> list[str]:
        return labels_of([record.seed for record in self.recorder.records])

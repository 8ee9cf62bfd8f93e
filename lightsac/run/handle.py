"""`train` and `load_run`, and the `Run` that both give."""

import os
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightsac.algos.base import Algorithm
from lightsac.core import checkpoint as checkpoints
from lightsac.core import targets
from lightsac.core.errors import RunEnded, UserError
from lightsac.core.keys import merged
from lightsac.core.messages import activity, say, show_messages_unless_handled
from lightsac.envs.factory import EnvFactory
from lightsac.policy.trained import TrainedPolicy
from lightsac.run import build, curve, evaluation, job
from lightsac.run.compose import from_python
from lightsac.run.config import resolve
from lightsac.run.folder import RunFolder
from lightsac.run.launch import Launch, Objects
from lightsac.run.saved_run import SavedRun

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

MEANS_OVER_SEEDS = ("return_mean", "best_return_mean", "normalized_score", "success_rate")


def train(algo: str | type[Algorithm] | None = None, /, *words: str, **values: Any) -> "Run":
    """Trains, or resumes the run in `run_dir`.

    `algo` is a preset's name or an Algorithm class, `words` are as on the command line, and `values` are top-level
    keys. `env` may also be a function or an environment, and `data` a path, a data frame, a dict of arrays or a Log,
    whose `data.` keys go in `reading`.
    """
    return _train(algo, words, values, Objects())


def load_run(path: str | os.PathLike) -> "Run":
    """From a run's folder, or from one of its checkpoints, whose policy it then has."""
    run = Run(path)
    if run.path.is_dir():
        _ = run.config
    else:
        checkpoints.find(path)
    return run


class Run:
    """A run's folder. Everything is read from there, so it is never out of date."""

    def __init__(self, path: str | os.PathLike, objects: Objects | None = None) -> None:
        show_messages_unless_handled()
        self.path = Path(path).expanduser().absolute()
        self._objects = objects or Objects()
        self._loaded: dict[str, Any] = {}

    def __fspath__(self) -> str:
        is_nearby = self.path.is_relative_to(Path.cwd())
        return str(self.path.relative_to(Path.cwd()) if is_nearby else self.path)

    def __repr__(self) -> str:
        return f"Run({os.fspath(self)!r})"

    @property
    def config(self) -> dict[str, Any]:
        config = self._folder.read_config()
        if config is None:
            raise UserError(f"{os.fspath(self)} is no run: it has no config.yaml. Give the folder of one run.")
        return config

    @property
    def seeds(self) -> dict[int, "Run"]:
        """The run of each seed."""
        return {seed: Run(member.path, self._objects) for seed, member in self._folder.members(self.config).items()}

    @property
    def best(self) -> "Run":
        """The same run, with the policy of its best evaluation."""
        self._require_one_seed()
        return Run(checkpoints.find(self._folder.best), self._objects)

    @property
    def results(self) -> dict[str, Any]:
        """results.json. Several seeds give the means of their scores, and each one's results under "seeds"."""
        each = {seed: _results_in(member) for seed, member in self._folder.members(self.config).items()}
        first, *others = each.values()
        if not self._has_several_seeds:
            return first
        shared = {key: value if all(other[key] == value for other in others) else None for key, value in first.items()}
        for key in MEANS_OVER_SEEDS:
            scores = [results[key] for results in each.values()]
            shared[key] = None if None in scores else sum(scores) / len(scores)
        return shared | {"seeds": each}

    @property
    def metrics(self) -> "pandas.DataFrame":
        """metrics.csv. Several seeds get a column `seed`."""
        import pandas

        members = self._folder.members(self.config)
        frames = {seed: pandas.read_csv(member.metrics) for seed, member in members.items()}
        if not self._has_several_seeds:
            return frames.popitem()[1]
        return pandas.concat(frames, names=["seed", None]).reset_index("seed").reset_index(drop=True)

    def plot(self, metric: str | None = None) -> "Figure":
        """The learning curve, or a column of the metrics."""
        results, members = self.results, self._folder.members(self.config)
        files = {f"seed {seed}": member.metrics for seed, member in members.items()}
        dataset = results["dataset"] or {}
        title = f"{results['algo']} on {dataset.get('id') or results['env']}"
        figure = curve.figure(files, title, results["step_unit"], dataset.get("return_mean"), metric)
        if "ipykernel" in sys.modules:
            from matplotlib import pyplot

            pyplot.close(pyplot.figure())  # a notebook shows figures only once pyplot has started its backend
        return figure

    def train(self, *words: str, **values: Any) -> "Run":
        """Goes on, up to `steps` in all. A key that is not given keeps its stored value."""
        folder = self._folder
        if self.path.is_file() and self.path != folder.last:
            raise UserError(f"Only a run's last checkpoint can go on. Start from this one with init_from={self.path}.")
        if self.config["seeds"] and folder.results.exists():
            raise UserError(f"{os.fspath(self)} is one of several seeds that train together. Go on with all of them.")
        if "run_dir" in values:
            raise UserError("A run goes on in its own folder. For a new one, call lightsac.train(init_from=run, ...).")
        self._objects = _train(None, words, values | {"run_dir": Run(folder.path)}, self._objects)._objects
        return self

    @property
    def policy(self) -> TrainedPolicy:
        return self._saved.policy

    def load_model(self) -> Algorithm:
        """A new copy of the LightningModule, on the CPU. The run does not follow what is done to it."""
        self._require_one_seed()
        return build.saved_model(checkpoints.read_one_run(self.path))

    def q(self, observation: Any, action: Any, as_learned: bool = False) -> Any:
        """The discounted return that the critics expect, in the task's units, from raw observations and actions."""
        loaded = self._of_this_checkpoint()
        if "model" not in loaded:
            loaded["model"] = self.load_model()
        return Algorithm.q(loaded["model"], observation, action, as_learned=as_learned)

    def evaluate(
        self,
        *words: str,
        env: Any = None,
        episodes: int | None = None,
        seed: int | None = None,
        video: bool | str | os.PathLike = False,
    ) -> dict[str, Any]:
        """Scores greedy episodes. `env` is another environment, or a dict of the `env.` keys that are to change."""
        given = from_python.settings_in(words)
        if unknown := given.keys() - {"env", "eval"}:
            raise UserError(f"An evaluation takes env. keys, eval.episodes and eval.max_steps, not {min(unknown)}.")
        if isinstance(env, str):
            env = from_python.named_environment(env)
        if "env" in given:
            env = merged(given["env"], env if isinstance(env, Mapping) else {} if env is None else {"id": env})
        targets.allow({"env": env})
        settings = given.get("eval", {})
        if episodes is not None:
            settings["episodes"] = episodes
        saved = replace(self._saved, policy=TrainedPolicy(self.policy.actor))  # the caller's episode goes on
        with targets.from_file():
            return evaluation.evaluate(saved, env, settings, seed, video, self._task_of_objects(env))

    def export(self, out: str | os.PathLike | None = None, format: str | None = None, **options: Any) -> Path:
        """Writes the policy as a file that runs without lightsac. The ending of `out` gives the format."""
        from lightsac.policy.export import file

        return file.export(self.policy, Path(out or file.default_path(self.path, format)), format, **options).path

    def _task_of_objects(self, other: Any) -> EnvFactory | None:
        """The run's own task, where a checkpoint cannot describe it. `other` is what the evaluation changes."""
        config = self._saved.about.get("config", {})
        if self._objects.given:
            return build.task_of_objects(resolve(config | {"seeds": None}), self._objects)
        described = config.get("objects", {})
        source = other.get("id") if isinstance(other, Mapping) else other
        is_whole = not isinstance(source, str | None) or (isinstance(other, Mapping) and "wrappers" in other)
        if "wrappers" in described and not is_whole:
            raise UserError(
                f"The task had wrappers that no file holds ({described['wrappers']}). Give them again, in Python: "
                'evaluate(env={"id": ..., "wrappers": [...]}).'
            )
        if described.keys() & {"env", "eval_env"} and source is None:
            raise UserError("The task was a Python object, which no file holds. Give it again, with env= or --env.")
        return None

    @property
    def _folder(self) -> RunFolder:
        if not self.path.is_file():
            return RunFolder(self.path)
        above = [folder.parent for folder in self.path.parents if folder.name == "checkpoints"]
        return RunFolder(above[0] if above else self.path.parent)

    @property
    def _has_several_seeds(self) -> bool:
        folder = self._folder
        if not self.path.is_dir() or folder.results.exists():  # first, since `policy` asks at every step of a loop
            return False
        return folder.config.exists() and bool(self.config.get("seeds"))

    def _require_one_seed(self) -> None:
        if self._has_several_seeds and len(self.seeds) > 1:
            seed = next(iter(self.seeds))
            raise UserError(
                f"{os.fspath(self)} holds several seeds. Give one of the seed-N folders in it, which in Python is "
                f"run.seeds[{seed}]."
            )

    @property
    def _saved(self) -> SavedRun:
        loaded = self._of_this_checkpoint()
        if "run" not in loaded:
            loaded["run"] = SavedRun.read(self)
        return loaded["run"]

    def _of_this_checkpoint(self) -> dict[str, Any]:
        """What has been loaded from the checkpoint, unless that has since been replaced."""
        self._require_one_seed()
        status = checkpoints.find(self).stat()
        if self._loaded.get("version") != (status.st_ino, status.st_mtime_ns):
            self._loaded = {"version": (status.st_ino, status.st_mtime_ns)}
        return self._loaded


def _train(algo: Any, words: Sequence[str], values: Mapping[str, Any], held: Objects) -> Run:
    show_messages_unless_handled()
    with activity("Starting"):
        config, objects = from_python.config_of_call(algo, words, values, held)
    to_go_on = f"lightsac.load_run({config.run_dir!r}).train()"
    if objects.given or objects.callbacks:
        to_go_on = f"repeat the call with run_dir={config.run_dir!r}"
    try:
        job.run(config, Launch(to_go_on, from_python=True, objects=objects))
    except RunEnded as ending:
        if ending.exit_status == 128 + signal.SIGINT:
            raise KeyboardInterrupt(str(ending)) from None
        if ending.exit_status:
            raise
        say(str(ending))  # its time is up, as was asked for
    return Run(config.run_dir, replace(objects, data=None))  # the run has its own copy of the data


def _results_in(folder: RunFolder) -> dict[str, Any]:
    results = folder.read_results()
    if results is None:
        raise UserError(f"{folder.results} is missing or damaged. Resume the run, which writes it anew.")
    return results.model_dump(mode="json")

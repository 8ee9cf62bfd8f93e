"""Training on a log of ten times the process's memory limit. Linux only. README.md has the method."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import lightning
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from lightsac.datasets import log_file
from lightsac.datasets.log_storage import LogStorage

EPISODE_STEPS, FRAME, COLUMNS = 200, (84, 84, 3), 1000
WARM_UP_ROUNDS, TABLE_BYTES = 2, 100e6


def rest_of(rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    values = {"action": rng.uniform(-1, 1, rows), "reward": rng.normal(size=rows)}
    return values | {"episode": np.arange(rows) // EPISODE_STEPS}


def write_pictures(folder: Path, size: float) -> Path:
    rng, episodes = np.random.default_rng(0), int(size / np.prod(FRAME) / EPISODE_STEPS) + 1
    noise = rng.integers(256, size=(EPISODE_STEPS, *FRAME), dtype=np.uint8)
    with h5py.File(folder / "pictures.hdf5", "w") as file:
        frames = file.create_dataset("observations", (episodes * EPISODE_STEPS, *FRAME), np.uint8)
        for start in range(0, len(frames), EPISODE_STEPS):
            frames[start : start + EPISODE_STEPS] = noise ^ rng.integers(256, size=FRAME, dtype=np.uint8)
        file.update(rest_of(len(frames), rng))
    return folder / "pictures.hdf5"


def write_numbers(folder: Path, size: float) -> Path:
    rng, group_rows = np.random.default_rng(0), 100 * EPISODE_STEPS
    groups = int(size / (4 * COLUMNS * group_rows)) + 1
    rest = pa.table(rest_of(groups * group_rows, rng))

    def group(number: int) -> pa.Table:
        signals = {f"obs_{column}": rng.random(group_rows, np.float32) for column in range(COLUMNS)}
        return pa.table(signals | rest.slice(number * group_rows, group_rows).to_pydict())

    with parquet.ParquetWriter(folder / "numbers.parquet", group(0).schema, use_dictionary=False) as file:
        for number in range(groups):
            file.write_table(group(number))
    return folder / "numbers.parquet"


def field(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def clock() -> float:
    """Seconds of work and of waiting for the disk, without those in which another process had the core."""
    return time.perf_counter() - int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9


class Turns(lightning.Callback):
    """Each update takes its batch from another storage. None of the cache is in the page cache when it begins."""

    def on_train_start(self, trainer: Any, model: Any) -> None:
        print(f"RESULT ready after {clock() - float(os.environ['BEGAN']):.0f} s, {time.process_time():.0f} s of CPU")
        data = trainer.datamodule
        dataset, self.files = data.dataset, {part.path for part in log_file.files_of(data.dataset.log)}
        size = sum(path.stat().st_size for path in self.files)

        def sampler(share: float) -> Any:
            episodes = np.arange(dataset.episodes) < share * dataset.episodes
            return dataset.sampler(model, data.seeds, model.device, data.settings, episodes)

        in_memory = sampler(TABLE_BYTES / size / (1 if dataset.spec.images else 2))
        self.samplers = {"a table in memory": in_memory, f"{size / 1e9:.1f} GB from disk": data.sampler}
        if dataset.spec.images:
            self.samplers |= {f"{share * size / 1e9:.1f} GB from disk": sampler(share) for share in (0.1, 0.02)}
        assert [isinstance(one.replay, LogStorage) for one in self.samplers.values()].count(False) == 1
        assert not isinstance(in_memory.replay, LogStorage)
        self.seconds, self.read = defaultdict(list), defaultdict(list)
        self.begin(data, 0)

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        self.seconds[self.turn].append(clock() - self.began)
        self.read[self.turn].append(field("io", "read_bytes") - self.read_before)
        self.begin(trainer.datamodule, trainer.datamodule.updates)

    def begin(self, data: Any, update: int) -> None:
        self.turn = list(self.samplers)[update % len(self.samplers)]
        data.sampler = self.samplers[self.turn]
        for path in self.files:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.read_before, self.began = field("io", "read_bytes"), clock()

    def teardown(self, *_: Any, **__: Any) -> None:
        times = {name: statistics.median(seconds[WARM_UP_ROUNDS:]) for name, seconds in self.seconds.items()}
        for name, seconds in times.items():
            speed, read = times["a table in memory"] / seconds, statistics.median(self.read[name]) / 1e6
            print(f"RESULT {name}: {1000 * seconds:.1f} ms an update ({speed:.0%}), {read:.1f} MB from the disk")
        print(f"RESULT peak resident memory {field('status', 'VmHWM') * 1024 / 1e9:.2f} GB")


def train(log: Path, algo: str, steps: int, limit: int, words: list[str]) -> None:
    command = [f"algo={algo}", "data=file", f"data.path={log}", f"steps={steps}", f"run_dir={log.parent / algo}"]
    command += ["algo.batch_size=256", "data.holdout=0", "compile=false"]
    command += ["callbacks.turns._target_=benchmark.Turns", *words]
    said = subprocess.run(
        [sys.executable, "-m", "lightsac", *command],
        cwd=Path(__file__).parent,
        env=os.environ | {"LIGHTSAC_CACHE": str(log.parent), "BEGAN": str(time.perf_counter())},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    for line in said.stdout.splitlines():
        if line.startswith("RESULT"):
            print(line.replace("RESULT", f"{algo}:"), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["pictures", "numbers"])
    parser.add_argument("words", nargs="*", help="more settings of the runs")
    parser.add_argument("--limit", type=float, default=1.5, help="GB, as with ulimit -d")
    parser.add_argument("--size", type=float, default=15, help="GB. The disk needs two to three times as much")
    parser.add_argument("--algos", nargs="+", default=["iql", "bc"], help="the first builds the cache")
    parser.add_argument("--steps", type=int, default=48)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write = write_pictures if arguments.kind == "pictures" else write_numbers
        log = write(Path(folder), arguments.size * 1e9)
        print(f"{log.name} has {log.stat().st_size / 1e9:.1f} GB", flush=True)
        for algo in arguments.algos:
            train(log, algo, arguments.steps, int(arguments.limit * 1e9), arguments.words)

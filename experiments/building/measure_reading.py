"""Measures the time and memory that a long log takes, from its file to the training tensors.

python experiments/building/measure_reading.py write scratch/export.csv --rows 10000000
python experiments/building/measure_reading.py read scratch/export.csv

The name says what is written: log.csv, log.parquet or log.hdf5 hold episodes with rewards. export.csv holds local
timestamps and decimal commas, and no reward or episodes. Each has 11 observations and 3 actions. Reading needs Linux.
"""

import argparse
import re
import time
from pathlib import Path

import duckdb
import h5py
import numpy as np

SIGNALS = [*(f"obs_{index}" for index in range(11)), *(f"action_{index}" for index in range(3))]


def write(path: Path, rows: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".hdf5":
        random = np.random.default_rng(0)
        with h5py.File(path, "w") as file:
            for name, shape in {"observations": (rows, 11), "actions": (rows, 3), "rewards": rows}.items():
                file[name] = random.random(shape, np.float32)
            file["timeouts"] = np.arange(rows) % 1000 == 999
        return
    value, options = "random()::DECIMAL(7, 6)::FLOAT", ""
    others = f"{value} AS reward, range % 1000 = 999 AS timeout"
    if path.stem == "export":
        value, options = "replace(random()::DECIMAL(7, 6)::VARCHAR, '.', ',')", "(DELIMITER ';')"
        others = "strftime(TIMESTAMP '2024-01-01' + to_seconds(10 * range), '%d.%m.%Y %H:%M:%S') AS Timestamp"
    columns = ", ".join(f"{value} AS {name}" for name in SIGNALS)
    database = duckdb.connect(config={"threads": 1})
    database.execute(f"COPY (SELECT {others}, {columns} FROM range({rows})) TO ? {options}", [str(path)])


def read(path: Path) -> None:
    import torch

    from lightsac.datasets.dataset import Dataset
    from lightsac.datasets.sources import file

    def megabytes(key: str) -> float:
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    settings = {"derive": {"reward": "-abs(lead(obs_0) - 0.5)"}, "time_limit": 1000} if path.stem == "export" else {}
    before, start = megabytes("VmRSS"), time.process_time()
    log = file.load(str(path), **settings)
    reading, reading_peak = time.process_time() - start, megabytes("VmHWM") - before
    dataset = Dataset(log)
    replay = dataset.replay(np.ones(dataset.episodes, bool), torch.device("cpu"))
    tensors, peak = (
        sum(x.nbytes for x in (replay.table, replay.following, replay.preceding)) / 1e6,
        megabytes("VmHWM") - before,
    )
    print(
        f"{path.name}: {len(log):,} rows. Reading {reading:.1f} s, peak {reading_peak:,.0f} MB. "
        f"With the tensors {time.process_time() - start:.1f} s, peak {peak:,.0f} MB, "
        f"which is {peak / tensors:.2f} times their {tensors:,.0f} MB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["write", "read"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    write(arguments.path, arguments.rows) if arguments.job == "write" else read(arguments.path)

"""Install the lowest versions that pyproject.toml allows, or the newest, and use lightsac and each extra with them.

Each extra is installed alone, so that none can lean on another's packages.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SMALL = "net.hidden=[8] algo.batch_size=16 steps=40"
SAC = f"lightsac algo=sac env=pendulum learning_starts=20 eval.episodes=1 {SMALL}"
QUICKSTART = "lightsac experiment=quickstart eval.episodes=1"
SAME_WEIGHTS = """
import sys, torch
a, b = (torch.load(f"{run}/checkpoints/last.ckpt", weights_only=True)["state_dict"] for run in sys.argv[1:])
torch.testing.assert_close(a, b, rtol=0, atol=0)
"""
WAS_COMPILED = """
import torch
assert torch.load("compiled/checkpoints/last.ckpt", weights_only=True)["lightsac"]["training"]["compiled"]
"""
WRITE_LOGS = """
import numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet
draw = np.random.default_rng(0).uniform
ends = {"truncated": np.arange(200) % 20 == 19}
log = pa.table({name: draw(size=200) for name in ("obs", "action", "reward")} | ends)
pyarrow.csv.write_csv(log, "log.csv")
pyarrow.parquet.write_table(log, "log.parquet")
"""
READ_A_DATA_FRAME = """
import lightsac, pandas
lightsac.OfflineDataModule(pandas.read_csv("log.csv"))
"""
RESUMES_ON_SYNC = """
from pathlib import Path
from lightsac.run.wandb_files import records
assert any(record.run.resume for record in records(Path("logged")))
"""
WRITE_A_WORKBOOK = """
import csv, openpyxl
book = openpyxl.Workbook()
header, *rows = csv.reader(open("log.csv"))
for row in [header, *([*map(float, row[:-1]), row[-1] == "true"] for row in rows)]:
    book.active.append(row)
book.save("log.xlsx")
"""


def python(code: str) -> str:
    return f"python -c {shlex.quote(code)}"


JOBS = {
    "": [
        f"{QUICKSTART} steps=100 run_dir=whole",
        f"{QUICKSTART} steps=50 run_dir=resumed",
        f"{QUICKSTART} steps=100 run_dir=resumed",
        f"{python(SAME_WEIGHTS)} whole resumed",
        "lightsac export whole --out policy.pt2",
        f"{SAC.replace('pendulum', 'hopper')} compile=true run_dir=compiled",
        python(WAS_COMPILED),
        python(WRITE_LOGS),
        python(READ_A_DATA_FRAME),
        "lightsac inspect log.csv --html log.html",
        f"lightsac algo=bc data=file data.path=log.parquet {SMALL} run_dir=from-a-file",
        "lightsac report whole compiled",
    ],
    "onnx": ["lightsac export whole --out policy.onnx"],
    "wandb": [f"{SAC} logger=wandb run_dir=logged", python(RESUMES_ON_SYNC), "lightsac dashboard --dry-run"],
    "tensorboard": [f"{SAC} logger=tensorboard"],
    "video": ["lightsac evaluate whole --episodes 1 --video"],
    "excel": ["uv pip install -q openpyxl", python(WRITE_A_WORKBOOK), "lightsac inspect log.xlsx"],
    "joblib": [f"{SAC} hydra/launcher=joblib hydra.launcher.n_jobs=2 -m"],
    "submitit": [f"{SAC} hydra/launcher=submitit_local -m"],
    "optuna": [
        f"{SAC} hydra/sweeper=optuna hydra.sweeper.n_trials=2 hydra.sweeper.storage=sqlite:///study.db "
        "'algo.lr=interval(1e-4,1e-3)' -m"
    ],
}


class Installation:
    def __init__(self, folder: Path, resolution: str) -> None:
        self.folder, self.resolution, self.work = folder, resolution, folder / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        if not (folder / "uv").exists():
            venv.create(folder / "uv", with_pip=True)
            subprocess.run([folder / "uv/bin/pip", "install", "-q", "uv"], check=True)
            venv.create(folder / "venv", symlinks=True)
        left_out = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
        self.variables = {name: x for name, x in os.environ.items() if name not in left_out} | {
            "PATH": os.pathsep.join([str(folder / "venv/bin"), str(folder / "uv/bin"), os.environ["PATH"]]),
            "VIRTUAL_ENV": str(folder / "venv"),
            "UV_CACHE_DIR": str(folder / "cache"),
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "LIGHTSAC_CACHE": str(folder / "lightsac"),
            "MINARI_DATASETS_PATH": str(folder / "minari"),
            "WANDB_MODE": "offline",
            "WANDB_ERROR_REPORTING": "false",
        }

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        words = shlex.split(command)
        try:
            return subprocess.run(
                words, cwd=self.work, env=self.variables, capture_output=True, text=True, timeout=1200
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(words, 1, "", "It hangs.")

    def commands(self, extra: str) -> list[str]:
        root = shlex.quote(str(ROOT))
        return [
            f"uv pip install -q --exact --upgrade --resolution {self.resolution} -r {root}/pyproject.toml"
            + f" --extra {extra}" * bool(extra),
            f"uv pip install -q --no-deps {root}",
            *JOBS[extra],
        ]

    def versions(self, extra: str) -> dict[Requirement, Version]:
        listed = json.loads(self.run("uv pip list --format json").stdout)
        found = {canonicalize_name(package["name"]): Version(package["version"]) for package in listed}
        declared = map(Requirement, PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"])
        return {x: found[name] for x in declared if (name := canonicalize_name(x.name)) in found}


def problems(installation: Installation, extra: str) -> list[str]:
    found = [
        f"{command}\n{(done.stdout + done.stderr)[-2000:]}"
        for command in installation.commands(extra)
        if (done := installation.run(command)).returncode
    ]
    versions = installation.versions(extra)
    print(f"{extra or 'lightsac'}: {', '.join(f'{x.name} {version}' for x, version in versions.items())}", flush=True)
    for requirement, version in versions.items() if installation.resolution == "lowest-direct" else ():
        bounds = [Version(x.version) for x in requirement.specifier if x.operator == ">="]
        if bounds and version.release[: len(bounds[0].release)] > bounds[0].release:
            found.append(f"{requirement} is untested, as the lowest that can be installed is {version}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--newest", action="store_true", help="the newest versions, instead of the lowest")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=JOBS, metavar="EXTRA", help="'' is lightsac itself")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="install here, and do not delete it")
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        installation = Installation(folder, "highest" if options.newest else "lowest-direct")
        for extra in options.only:
            for problem in problems(installation, extra):
                failed = True
                print(f"FAILED: {problem}", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()

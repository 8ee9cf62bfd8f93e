"""The peak memory of saving and of resuming a replay buffer with 10 million rows of Hopper's sizes. Linux only."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lightning

ROWS = 10_000_000
SETTINGS = f"algo=sac env=hopper net.hidden=[32] learning_starts=300 eval.episodes=0 replay.capacity={ROWS}"


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


class Measure(lightning.Callback):
    """Fills the buffer with copies of its first rows, since collecting them would take an hour."""

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        trainer.datamodule.buffer.reserve(ROWS)
        replay = trainer.datamodule.buffer.replay
        if len(replay) < ROWS // 2:
            replay.table[: ROWS - 1000] = replay.table[0].clone()
            replay.added = ROWS - 1000
            replay.end_episodes()
        self.held = megabytes("VmRSS")

    def teardown(self, *_: Any, **__: Any) -> None:
        peak = megabytes("VmHWM")
        print(f"{self.held:,.0f} MB in training, and at most {peak:,.0f} MB: {peak / self.held - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, steps in {"saving": 320, "resuming, then saving": 340}.items():
            command = [
                *SETTINGS.split(),
                f"steps={steps}",
                f"run_dir={folder}",
                "callbacks.x._target_=replay_memory.Measure",
            ]
            said = subprocess.check_output(
                [sys.executable, "-m", "lightsac", *command], cwd=Path(__file__).parent, text=True
            )
            print(f"{name}: {re.search(r'.*MB in training.*', said)[0]}")

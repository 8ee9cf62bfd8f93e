"""Writes the datasets in this folder with LeRobot itself, which needs an environment of its own.

    python write.py v3    # LeRobot 0.7.1
    python write.py v2    # LeRobot 0.3.3

Every picture shows the number of its row, which is also the first value of `observation.state`.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

LENGTHS = (5, 7, 6)


def picture(row, height, width):
    """Red on the left and blue on the right, in opposite directions, so that no flip or swap goes unseen."""
    frame = np.full((height, width, 3), 128, np.uint8)
    frame[:, : width // 2, 0] = 30 + 11 * row
    frame[:, width // 2 :, 2] = 225 - 11 * row
    return frame


def millimetres(row):
    depth = np.full((32, 32, 1), 500 + 100 * row, np.uint16)
    depth[:8] = 0  # no reading
    return depth


def camera(dtype, height, width, channels=3):
    about = {"dtype": dtype, "shape": (height, width, channels), "names": ["height", "width", "channels"]}
    return about | {"info": {"is_depth_map": True}} if channels == 1 else about


def values(row, is_last):
    return {
        "observation.state": np.array([row, -0.5], np.float32),
        "action": np.array([np.sin(row), 0.05 * row], np.float32),
        "next.reward": np.array([is_last], np.float32),
        "next.done": np.array([is_last]),
        "observation.images.top": picture(row, 48, 64),
        "observation.images.wrist": picture(row, 32, 32),
        "observation.images.side": picture(row, 24, 32),
        "observation.images.depth": millimetres(row),
        "observation.images.hand_depth": millimetres(row).astype(np.float32) / 1000,
    }


def write(version):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["pan", "lift"]},
        "action": {"dtype": "float32", "shape": (2,), "names": ["pan", "lift"]},
        "observation.images.top": camera("video", 48, 64),
        "observation.images.wrist": camera("video", 32, 32),
        "observation.images.side": camera("image", 24, 32),
    }
    if version == "v3":
        features["observation.images.depth"] = camera("video", 32, 32, 1)
        features["observation.images.hand_depth"] = camera("image", 32, 32, 1)
    else:
        features["next.reward"] = {"dtype": "float32", "shape": (1,), "names": None}
        features["next.done"] = {"dtype": "bool", "shape": (1,), "names": None}
    folder = Path(__file__).parent / version
    shutil.rmtree(folder, ignore_errors=True)
    dataset = LeRobotDataset.create(f"lightsac/{version}", fps=10, features=features, root=folder)
    row = 0
    for episode, length in enumerate(LENGTHS):
        if version == "v3" and episode == 2:  # a second sitting begins new files
            dataset.finalize()
            dataset = LeRobotDataset.resume(f"lightsac/{version}", root=folder)
        for step in range(length):
            frame = {key: value for key, value in values(row, step == length - 1).items() if key in features}
            if version == "v3":
                dataset.add_frame(frame | {"task": "count"})
            else:
                dataset.add_frame(frame, task="count")
            row += 1
        dataset.save_episode()
    if version == "v3":
        dataset.finalize()
    shutil.rmtree(folder / "images", ignore_errors=True)


if __name__ == "__main__":
    write(sys.argv[1])

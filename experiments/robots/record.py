"""Records the demonstrator of lightsac/Touch-v0 in the layout of LeRobot v2.1. It needs the lerobot extra."""

import argparse
import json
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
import pandas

from lightsac.envs.touch import CAMERA, STATE

FPS, SIZE = 10, 32
DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
FEATURES = {
    CAMERA: {"dtype": "video", "shape": [SIZE, SIZE, 3], "names": ["height", "width", "channels"]},
    STATE: {"dtype": "float32", "shape": [2], "names": ["x", "y"]},
    "action": {"dtype": "float32", "shape": [2], "names": ["x", "y"]},
    "next.reward": {"dtype": "float32", "shape": [1], "names": None},
    "next.done": {"dtype": "bool", "shape": [1], "names": None},
    "next.success": {"dtype": "bool", "shape": [1], "names": None},
}


def demonstration(env: gym.Env, seed: int) -> pandas.DataFrame:
    seen, rows, is_over = env.reset(seed=seed)[0], [], False
    while not is_over:
        action = env.unwrapped.demonstrate()
        following, reward, touches, is_cut, _ = env.step(action)
        is_over = touches or is_cut
        rows.append(seen | {"action": action, "next.reward": reward, "next.done": is_over, "next.success": touches})
        seen = following
    return pandas.DataFrame(rows)


def write_video(path: Path, frames: list[np.ndarray]) -> None:
    with av.open(path, "w") as video:
        stream = video.add_stream("h264", rate=FPS, width=SIZE, height=SIZE, pix_fmt="yuv420p")
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())


def new_file(folder: Path, template: str, episode: int = 0) -> Path:
    path = folder / template.format(episode_chunk=episode // 1000, episode_index=episode, video_key=CAMERA)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    env, episodes, successes = gym.make("lightsac.envs.registry:lightsac/Touch-v0"), [], 0
    for episode in range(options.episodes):
        rows = demonstration(env, seed=episode)
        write_video(new_file(options.folder, VIDEO, episode), list(rows.pop(CAMERA)))
        rows = rows.assign(timestamp=rows.index / FPS, frame_index=rows.index, episode_index=episode)
        rows.to_parquet(new_file(options.folder, DATA, episode))
        episodes.append(json.dumps({"episode_index": episode, "tasks": ["touch"], "length": len(rows)}))
        successes += rows["next.success"].any()
    info = {"codebase_version": "v2.1", "fps": FPS, "chunks_size": 1000, "total_episodes": len(episodes)}
    info |= {"data_path": DATA, "video_path": VIDEO, "features": FEATURES}
    new_file(options.folder, "meta/info.json").write_text(json.dumps(info, indent=2))
    new_file(options.folder, "meta/episodes.jsonl").write_text("\n".join(episodes) + "\n")
    print(f"{successes} of {len(episodes)} demonstrations succeed.")


if __name__ == "__main__":
    main()

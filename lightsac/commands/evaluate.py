"""lightsac evaluate: score a saved policy in its environment."""

import argparse
import json
from contextlib import closing
from pathlib import Path

from lightsac.core import randomness
from lightsac.core.randomness import Use, derive
from lightsac.envs import episodes
from lightsac.envs.separate import SeparateEnvs
from lightsac.run import video
from lightsac.run.saved_run import ENV_HELP, RUN_HELP, SavedRun, count, whole_number
from lightsac.settings.run import EvalSettings


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac evaluate", description="Score a saved policy with greedy actions.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--episodes", type=count, help="default: as in the run")
    parser.add_argument("--seed", type=whole_number, help="default: the run's, which repeats its last evaluation")
    parser.add_argument("--env", help=ENV_HELP)
    parser.add_argument(
        "--video",
        action="store_true",
        help="also film the first episode, as video.mp4 beside the run's files",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args(argv)

    run = SavedRun.read(options.run)
    task = run.task(options.env)
    seed = run.about.get("seed", 0) if options.seed is None else options.seed
    settings = EvalSettings().model_dump() | (run.about["config"]["eval"] if run.about else {})
    number = options.episodes or settings["episodes"] or EvalSettings().episodes
    film = None
    if options.video:  # first, because the renderer is chosen when it is first used
        path = Path(options.run)
        film = (path if path.is_dir() else path.parent) / "video.mp4"
        video.film(task, run.policy, seed, film)
    spec = task.spec.read_as(run.policy.spec)
    with randomness.isolated(derive(seed, Use.EVALUATION)), closing(task.playing(spec, seed, Use.EVALUATION)) as envs:
        played = episodes.evaluate(envs, run.policy, number, settings["max_steps"])
    returns = [episode.earned for episode in played]
    scores = episodes.scores(played, None if options.env else run.about.get("reference"))
    if options.json:
        # A batched simulator's own resets take no seed.
        seeds = [*map(envs.envs[0].seed_of, range(number))] if isinstance(envs, SeparateEnvs) else None
        print(
            json.dumps({"env": task.name, "normalized_score": None, **scores, "returns": returns, "reset_seeds": seeds})
        )
        return
    print(f"{task.name}, {number} episodes: {episodes.describe_scores({f'eval/{k}': x for k, x in scores.items()})}")
    if film:
        print(f"Video: {film}")

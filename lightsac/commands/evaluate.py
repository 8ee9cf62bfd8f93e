"""lightsac evaluate: score a saved policy in its environment."""

import argparse
import json

from lightsac.commands.options import ENV_HELP, RUN_HELP, count, whole_number
from lightsac.core.text import print_safely


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac evaluate", description="Score a saved policy with greedy actions.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("words", nargs="*", metavar="env.KEY=VALUE", help="changes to the task, such as env.kwargs.g=3")
    parser.add_argument("--episodes", type=count, help="default: as in the run")
    parser.add_argument("--seed", type=whole_number, help="default: the run's, which repeats its last evaluation")
    parser.add_argument("--env", help=ENV_HELP)
    parser.add_argument("--video", action="store_true", help="also film the first episode, as video.mp4 beside the run")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_intermixed_args(argv)

    from lightsac.envs.episodes import describe_scores  # with PyTorch, which --help need not wait for
    from lightsac.run.handle import Run

    run = Run(options.run)
    found = run.evaluate(
        *options.words, env=options.env, episodes=options.episodes, seed=options.seed, video=options.video
    )
    if options.json:
        print(json.dumps(found))
        return
    scores = {f"eval/{name}": value for name, value in found.items() if isinstance(value, float)}
    print_safely(f"{found['env']}, {len(found['returns'])} episodes: {describe_scores(scores)}")
    if options.video:
        print_safely(f"Video: {found['video']}")

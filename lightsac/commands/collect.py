"""lightsac collect: record a saved policy's episodes as a Minari dataset."""

import argparse
import re
from pathlib import Path

from lightsac.commands.options import ENV_HELP, RUN_HELP, count, whole_number
from lightsac.core.text import amount, print_safely


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac collect", description="Record a policy's episodes as a Minari dataset.")
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--id", help="the new dataset's id; default: collected/<the run's name>-v0")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--episodes", type=count, help="default: 100")
    size.add_argument("--steps", type=count, help="exactly this many, cutting the last episode short")
    parser.add_argument("--greedy", action="store_true", help="take greedy actions instead of sampled ones")
    parser.add_argument("--seed", type=whole_number, default=0)
    parser.add_argument("--env", help=ENV_HELP)
    options = parser.parse_args(argv)

    # With PyTorch, which --help need not wait for.
    from lightsac.core import targets
    from lightsac.datasets.recording import record
    from lightsac.datasets.sources.minari_write import require_new_id, write
    from lightsac.run.saved_run import SavedRun
    from lightsac.settings.run import EvalSettings

    name = re.sub(r"[^A-Za-z0-9_]+", "_", Path(options.run).resolve().name)
    dataset_id = options.id or f"collected/{name}-v0"
    episodes = None if options.steps else options.episodes or 100
    targets.allow({"id": options.env})
    with targets.from_file():
        run = SavedRun.read(options.run)
        task = run.task(options.env)
        require_new_id(dataset_id)
        max_steps = run.about.get("config", {}).get("eval", {}).get("max_steps", EvalSettings().max_steps)
        log = record(task, run.policy, options.seed, options.steps, episodes, options.greedy, max_steps)
    how = "Greedy" if options.greedy else "Sampled"
    folder = write(log, dataset_id, f"{how} actions of a lightsac policy in {task.name}.")
    returns = log.returns()
    print_safely(
        f"{dataset_id}: {len(log):,} steps, {len(returns):,} episodes, mean return {amount(returns.mean())}",
        f"Saved in {folder}",
        f"Train on it with: data=minari data.id={dataset_id}",
    )

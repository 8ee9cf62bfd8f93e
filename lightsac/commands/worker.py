"""lightsac worker: act for an Ape-X learner, on this machine or another."""

import argparse
import os
import threading

from lightsac.core.errors import RunEnded, UserError

PATIENCE_SECONDS = 3600  # a learner may evaluate or save for a long time


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("lightsac worker", description="Act for a learner started with workers=N.")
    parser.add_argument("run", help="the learner's run folder, or a folder with a copy of its config.yaml")
    parser.add_argument("--learner", required=True, metavar="HOST:PORT", help="the learner's apex.address")
    parser.add_argument("--end-with-stdin", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if options.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()

    from lightsac.core.targets import from_file

    with from_file():
        _work(options.run, options.learner)


def _work(run: str, learner: str) -> None:
    from torch.distributed import DistError

    from lightsac.cluster import apex_worker, wire
    from lightsac.core import secrets
    from lightsac.envs.factory import EnvFactory
    from lightsac.run import build
    from lightsac.run.config import resolve
    from lightsac.run.folder import RunFolder

    stored = RunFolder(run).read_config()
    if stored is None:
        raise UserError(f"{run} holds no config.yaml. Start the learner first, and give its run folder.")
    config = resolve(stored)
    if not config.workers:
        raise UserError(f"{run} was not started with workers=N, so it takes no workers.")
    secrets.require_known(config.env.model_dump(), "env")
    task = EnvFactory(config.env)
    model = build.model(config, task.spec, config.seed).eval()
    try:
        store = wire.connect(learner, config.apex.timeout, PATIENCE_SECONDS)
    except (DistError, OSError) as error:
        raise RunEnded(f"No learner answers at {learner}: {str(error).splitlines()[0]}") from error
    try:
        apex_worker.work(store, model, task, config.seed, config.apex.chunk, config.fingerprint())
    except DistError:
        print("The learner has ended, and so does this worker.")


def _end_with_stdin() -> None:
    """The pipe closes however the learner dies, even while this worker is still connecting or its simulator hangs."""
    os.read(0, 1)
    os._exit(0)

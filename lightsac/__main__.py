"""The program: training, or one of the named commands."""

import gc
import io
import os
import sys
from importlib import import_module

if __name__ == "__main__" and sys.path[0] == os.getcwd():
    del sys.path[0]  # or a downloaded folder's torch.py would run. core/targets.py finds the modules that a user names

from lightsac.commands import help
from lightsac.core.errors import RunEnded, UserError, did_you_mean
from lightsac.core.messages import show_messages

COMMANDS = {
    "evaluate": "score a run's policy in its environment, or film it",
    "collect": "record a policy's episodes as a Minari dataset",
    "inspect": "show how a log or dataset is read, and what is suspicious in it",
    "select": "compare policies with each other and with a log's controller, without a simulator",
    "export": "write a policy as ONNX, torch.export or C",
    "review": "write a page that shows an operator what a policy would have done on a later log",
    "report": "compare runs: a table, statistics and learning curves",
    "dashboard": "create a W&B workspace for lightsac's metrics",
    "worker": "act for a learner on another machine",
}


def dispatch(argv: list[str]) -> None:
    if argv and argv[0] in COMMANDS:
        import_module(f"lightsac.commands.{argv[0]}").main(argv[1:])
    elif not argv or {"-h", "--help"} & set(argv) or argv[0] == "help":
        topics = argv[1:] if argv[:1] == ["help"] else [x for x in argv if x.startswith("algo=")]
        if topics and topics[0] in COMMANDS:
            dispatch([topics[0], "--help"])
        print("\n\n".join(map(help.on, topics)) or help.overview(COMMANDS))
    elif "=" not in argv[0] and argv[0][:1] not in "-~":
        raise UserError(
            f"Unknown command {argv[0]!r}.{did_you_mean(argv[0], COMMANDS)} "
            "To train, give KEY=VALUE settings; see lightsac --help."
        )
    else:
        import_module("lightsac.commands.train").main(argv)


def main(argv: list[str] | None = None) -> None:
    show_messages()
    if argv is None:
        gc.set_threshold(700, 10, 200)  # full collections take a tenth of importing and compiling, and find nothing
    if argv is None and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has α
    try:
        dispatch(sys.argv[1:] if argv is None else argv)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except RunEnded as ending:
        print(ending, file=sys.stderr)
        raise SystemExit(ending.exit_status) from None
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()

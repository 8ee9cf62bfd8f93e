"""Arguments that several commands take."""

import argparse

RUN_HELP = "a run's folder, or a checkpoint such as RUN/checkpoints/best.ckpt"
ENV_HELP = "a Gymnasium id to use instead of the run's own environment"


def whole_number(text: str) -> int:
    """Also written as 1e5."""
    number = float(text)
    if number < 0 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text} is not a whole number")
    return int(number)


def count(text: str) -> int:
    number = whole_number(text)
    if number < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number

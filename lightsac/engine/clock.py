"""The count of updates, as schedules ask about it. Each set of answers gets a compiled graph of its own."""

from typing import NamedTuple

import torch


class Question(NamedTuple):
    kind: str  # "every" or "before"
    updates: int
    offset: int = 0


class Clock:
    def __init__(self) -> None:
        self.updates = 0
        self.inherited = 0  # made by the run that this one was initialised from
        self.progress = torch.zeros((), dtype=torch.float64)
        self.has_end = True  # without which there is no progress
        self.asked: dict[Question, bool] = {}  # during the last update
        self.peeked: str | None = None  # something else that it read, which a graph would freeze
        self.seconds_compiling = 0.0

    def answer(self, question: Question) -> bool:
        kind, count, offset = question
        return (self.updates + offset) % count == 0 if kind == "every" else self.inherited + self.updates < count

    def ask(self, question: Question) -> bool:
        self.asked[question] = answer = self.answer(question)
        return answer

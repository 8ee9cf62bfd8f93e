"""Updates go past Lightning's loop only where nobody could tell."""

import pytest
from lightning import Callback

import lightsac
from lightsac.loop.module import UpdateModule
from tests.helpers import SAC, assert_same_training, checkpoint, metrics, train

COMMAND = [*SAC, "steps=160", "log.every=130", "eval.every=150", "algo.steps_per_update=0.5"]
seen = []


class Counting(Callback):
    def on_train_batch_end(self, trainer, *_):
        seen.append(trainer.global_step)


class Hooked(lightsac.SAC):
    def on_train_batch_start(self, batch, index):
        seen.append(index + 1)


@pytest.fixture(autouse=True)
def _nothing_seen():
    seen.clear()


def test_a_run_is_the_same_with_and_without_a_callback_that_sees_every_update(monkeypatch):
    watched = train(*COMMAND, f"+callbacks.counting._target_={__name__}.Counting", run_dir="watched")
    assert seen == list(range(1, 281))

    batches, step = [], UpdateModule.training_step

    def counted(model, batch, batch_idx):
        batches.append(batch_idx + 1)
        step(model, batch, batch_idx)

    counted.__module__ = step.__module__
    monkeypatch.setattr(UpdateModule, "training_step", counted)
    plain = train(*COMMAND, run_dir="plain")

    assert batches == [100, 200, 220, 260, 280]  # for the health check twice, a row, an evaluation, and the end
    assert_same_training(plain, watched)
    assert metrics(plain) == metrics(watched)
    assert checkpoint(plain)["loops"] == checkpoint(watched)["loops"]


def test_an_algorithms_own_hook_sees_every_update():
    train(*SAC, "steps=30", f"algo._target_={__name__}.Hooked")
    assert seen == list(range(1, 11))

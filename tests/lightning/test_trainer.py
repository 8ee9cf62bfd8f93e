"""Lightning's own callbacks, loggers and loops, with a plain Trainer."""

import csv
import datetime
from pathlib import Path

import gymnasium as gym
import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import lightsac
from tests.helpers import SMALL, fit, make_log, online, plain_trainer
from tests.tasks import random_log


def rows(logger):
    with Path(logger.log_dir, "metrics.csv").open() as file:
        return [{key: float(x) for key, x in row.items() if x} for row in csv.DictReader(file)]


def test_the_best_checkpoint_holds_the_policy_that_earned_its_score():
    data = online(eval={"episodes": 2})
    best = ModelCheckpoint("best", monitor="eval/return_mean", mode="max")
    model = lightsac.SAC(data.spec, lr=0.05, **SMALL)
    trainer = fit(model, data, 20, callbacks=[best], enable_checkpointing=True, val_check_interval=5)
    for run in (trainer.validate, trainer.test):
        (scores,) = run(model, data, ckpt_path=best.best_model_path, verbose=False)
        assert scores["eval/return_mean"] == best.best_model_score.item()
    assert lightsac.load_policy(best.best_model_path).act(np.zeros(3)).shape == (2,)
    assert model.hparams["lr"] == 0.05


def test_a_training_metric_can_be_monitored_between_log_rows():
    data, best = online(), ModelCheckpoint("best", monitor="critic/loss", every_n_train_steps=3)
    fit(lightsac.SAC(data.spec, **SMALL), data, 7, callbacks=[best], enable_checkpointing=True)
    assert Path(best.best_model_path).exists() and best.best_model_score > 0


def test_early_stopping_stops():
    data, stop = online(eval={"episodes": 1}), EarlyStopping("eval/return_mean", min_delta=1e9, patience=2, mode="max")
    assert fit(lightsac.SAC(data.spec, **SMALL), data, 100, callbacks=[stop], val_check_interval=4).global_step == 12


def test_every_logger_gets_window_means_and_learning_rates():
    class Counting(lightsac.BC):
        def update(self, batch):
            self.log("inner", self.updates)
            return super().update(batch) | {"float": float(self.updates), "scalar": torch.tensor(2)}

    data, loggers = lightsac.OfflineDataModule(random_log()), [CSVLogger(name) for name in "ab"]
    model = Counting(data.spec, lr=0.1, lr_decay="linear", **SMALL)
    fit(model, data, 8, logger=loggers, log_every_n_steps=4, callbacks=[LearningRateMonitor("step")])
    for logger in loggers:
        found = [(row["inner"], row["float"], row["scalar"]) for row in rows(logger) if "policy/loss" in row]
        assert found == [(1.5, 1.5, 2), (5.5, 5.5, 2)]
        assert any("lr-Adam/policy" in row for row in rows(logger))


def test_a_value_is_not_logged_again_in_a_window_that_lacks_it():
    data, logger = online({"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 10}}), CSVLogger("logs")
    fit(lightsac.SAC(data.spec, **SMALL), data, 12, logger=logger, log_every_n_steps=2)
    assert [row["steps_done"] for row in rows(logger) if "train/return" in row] == [22, 30]


@pytest.mark.parametrize("saved_by", ["batch", "validation", "end"])
@pytest.mark.parametrize("name", ["SAC", "PPO", "CQL"])
def test_ckpt_path_resumes_bit_for_bit(name, saved_by):
    def run(updates, callbacks=(), path=None):
        torch.manual_seed(0 if path is None else 1)
        data = {
            "SAC": lambda: online(replay={"prioritized": True}, eval={"episodes": 1}, steps=40),
            "PPO": lambda: online(learning_starts=None),
            "CQL": lambda: lightsac.OfflineDataModule(random_log(), holdout=0.2, seed=0),
        }[name]()
        model = getattr(lightsac, name)(data.spec, **SMALL, **{"rollout": 16} if name == "PPO" else {})
        model.policy.mlp.register_forward_hook(lambda module, _, y: torch.dropout(y, 0.1, module.training))
        trainer = plain_trainer(updates, callbacks=list(callbacks), enable_checkpointing=True, val_check_interval=4)
        trainer.fit(model, data, ckpt_path=path)
        assert trainer.global_step == model.updates == updates
        return model.state_dict(), trainer

    options = {"every_n_train_steps": 5} if saved_by == "batch" else {}
    whole, _ = run(11, [ModelCheckpoint("saved", "{step}", save_top_k=-1, **options)])
    if saved_by == "end":
        run(7)[1].save_checkpoint("saved/step=7.ckpt")
    step = {"batch": 5, "validation": 8, "end": 7}[saved_by]
    torch.testing.assert_close(run(11, path=f"saved/step={step}.ckpt")[0], whole, rtol=0, atol=0)


def test_resuming_with_other_settings_says_what_holds(capsys):
    data = lightsac.OfflineDataModule(random_log())
    fit(lightsac.BC(data.spec, lr=0.01, **SMALL), data, 1).save_checkpoint("saved.ckpt")
    plain_trainer(2).fit(lightsac.BC(data.spec, lr=0.01, **SMALL), data, ckpt_path="saved.ckpt")
    assert "other settings" not in capsys.readouterr().err
    plain_trainer(2).fit(lightsac.BC(data.spec, lr=0.1, **SMALL), data, ckpt_path="saved.ckpt")
    assert "lr: 0.01 -> 0.1" in capsys.readouterr().err


def test_held_out_episodes_are_the_validation_set():
    data = lightsac.OfflineDataModule(random_log(), holdout=0.2)
    trainer = fit(lightsac.IQL(data.spec, **SMALL), data, 4, val_check_interval=2)
    assert trainer.callback_metrics["holdout/td_error"] > 0 and "eval/return_mean" not in trainer.callback_metrics


def test_without_eval_a_fit_opens_one_environment_at_a_time_and_validate_still_scores():
    class Counted(gym.Wrapper):
        open = most = 0

        def __init__(self):
            super().__init__(gym.make("tests.tasks:Constant-v0"))
            Counted.open += 1
            Counted.most = max(Counted.most, Counted.open)

        def close(self):
            Counted.open -= 1

    data = online(Counted)
    model = lightsac.SAC(data.spec, **SMALL)
    trainer = fit(model, data, 4, val_check_interval=2)
    assert (Counted.most, Counted.open) == (1, 0)
    assert trainer.validate(model, data, verbose=False)[0]["eval/return_mean"] == 5


def test_eval_every_counts_environment_steps():
    class Steps(lightning.Callback):
        seen = []

        def on_validation_end(self, trainer, model):
            self.seen += [] if trainer.sanity_checking else [data.step]

    data = online(eval={"every": 8, "episodes": 1})
    fit(lightsac.SAC(data.spec, **SMALL), data, 6, callbacks=[Steps()])
    assert Steps.seen == [8, 16, 24, 26]


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_model_goes_from_offline_to_online(reloaded):
    data = lightsac.OfflineDataModule(random_log())
    model = lightsac.CQL(data.spec, **SMALL)
    fit(model, data, 3).save_checkpoint("offline.ckpt")
    model = lightsac.CQL.load_from_checkpoint("offline.ckpt") if reloaded else model
    plain_trainer(-1, max_epochs=-1).fit(model, online(learning_starts=None, steps=20))
    assert model.updates == 3 + 20


def test_gradient_hooks_see_each_networks_gradients():
    class Norms(lightning.Callback):
        seen = []

        def on_before_optimizer_step(self, trainer, model, optimizer):
            (group,) = optimizer.param_groups
            self.seen += [group["name"]] * all(weight.grad.abs().sum() > 0 for weight in group["params"])

    data = online()
    fit(lightsac.SAC(data.spec, **SMALL), data, 1, callbacks=[Norms()], profiler="simple")
    assert Norms.seen == ["critic", "policy", "temperature"]


def test_a_log_with_nan_is_refused():
    with pytest.raises(lightsac.UserError, match="NaN"):
        lightsac.OfflineDataModule(make_log([[0]], [[0]], [np.nan], [[0]], [0]))


def test_a_checkpoint_by_time_is_refused_because_lightning_would_never_save_it():
    data, timed = online(), ModelCheckpoint(train_time_interval=datetime.timedelta(seconds=1))
    with pytest.raises(lightsac.UserError, match="train_time_interval"):
        fit(lightsac.SAC(data.spec, **SMALL), data, 1, callbacks=[timed], enable_checkpointing=True)


def test_lightsacs_callbacks_save_a_plain_trainer_whose_environment_fails():
    class Fails(gym.Wrapper):
        steps = 0

        def step(self, action):
            Fails.steps += 1
            if Fails.steps == 25:
                raise TimeoutError
            return super().step(action)

    def run(path=None):
        torch.manual_seed(0)
        data, own = online(lambda: Fails(gym.make("Pendulum-v1"))), lightsac.callbacks
        model, callbacks = lightsac.SAC(data.spec, **SMALL), [own.HealthCheck(), own.Checkpoint("last.ckpt")]
        plain_trainer(10, callbacks=callbacks, enable_checkpointing=True).fit(model, data, ckpt_path=path)
        return model.state_dict()

    with pytest.raises(TimeoutError):
        run()
    torch.testing.assert_close(run("last.ckpt"), run(), rtol=0, atol=0)

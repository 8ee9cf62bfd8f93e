"""Modes, temperatures, rates, schedules and optimiser state are the user's."""

import copy
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging, ModelCheckpoint
from torch import nn

import lightsac
from lightsac.core import checkpoint as checkpoints
from lightsac.run.checkpoint_io import AtomicCheckpointIO
from lightsac.run.transfer import transfer
from tests.helpers import SMALL, fit, last_metrics, online, plain_trainer
from tests.tasks import random_log

NARROW = {"policy_hidden": [4], "critic_hidden": [4]}


class Frozen(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 4), nn.BatchNorm1d(4))
        self.requires_grad_(False).eval()


class Noisy(nn.Sequential):
    def __init__(self, inputs):
        super().__init__(nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.Dropout(0.5))


def offline(**options):
    return lightsac.OfflineDataModule(random_log(), seed=0, **options)


def new(kind, data, **settings):
    torch.manual_seed(0)
    return kind(data.spec, **SMALL | settings)


def rate(trainer):
    return trainer.optimizers[0].param_groups[0]["lr"]


def alpha(model):
    return model.temperature.log_alpha.exp().item()


@pytest.mark.parametrize("name", ["SAC", "CrossQ", "FlashSAC"])
def test_a_frozen_encoder_stays_as_it_is(name):
    data = online(eval={"episodes": 1})
    model = new(getattr(lightsac, name), data, net=NARROW | {"encoder": Frozen})
    before = copy.deepcopy({key: x for key, x in model.state_dict().items() if ".encoder." in key})
    fit(model, data, 3, val_check_interval=2)
    torch.testing.assert_close({key: model.state_dict()[key] for key in before}, before, atol=0, rtol=0)


def test_the_critic_learns_beside_a_frozen_policy():
    data = offline()
    model = new(lightsac.SAC, data, normalize_observations=False)
    model.policy.requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    fit(model, data, 2)
    moved = {key.partition(".")[0] for key, x in model.state_dict().items() if not torch.equal(x, before[key])}
    assert moved == {"critic", "critic_target", "temperature"}


@pytest.mark.parametrize("optimizer", [{"_target_": torch.optim.Adam, "eps": 0.5}, {"_target_": torch.optim.SGD}])
def test_a_new_optimiser_applies_on_resuming(optimizer):
    data = offline()
    fit(new(lightsac.BC, data), data, 2).save_checkpoint("saved.ckpt")
    (trainer := plain_trainer(3)).fit(new(lightsac.BC, data, optimizer=optimizer), data, ckpt_path="saved.ckpt")
    (found,) = trainer.optimizers
    assert found.param_groups[0].get("eps") == optimizer.get("eps")
    assert {int(state["step"]) for state in found.state.values()} == ({3} if "eps" in optimizer else set())


def test_dropout_does_not_move_ppos_ratio():
    data = online(learning_starts=None)
    model = new(lightsac.PPO, data, rollout=16, clip=1e-4, policy_lr=1e-30, net={"trunk": Noisy})
    fit(model, data, 2)
    assert last_metrics(model)["policy/clip_fraction"] == 0 and model.policy.training


def test_cql_compares_actions_under_one_function():
    data = offline()
    model = new(lightsac.CQL, data, net={"trunk": Noisy})
    fit(model, data, 2)
    assert model.critic.mlp.trunks[0][1].num_batches_tracked == 2  # one pass over the log's actions for each update


def test_a_chosen_alpha_comes_before_a_checkpoints():
    data = offline()
    trained = new(lightsac.SAC, data, alpha_lr=0.1, normalize_observations=False)
    fit(trained, data, 3).save_checkpoint("saved.ckpt")
    assert alpha(lightsac.SAC.load_from_checkpoint("saved.ckpt")) == alpha(trained) != 1
    assert alpha(lightsac.SAC.load_from_checkpoint("saved.ckpt", alpha=0.02)) == pytest.approx(0.02)
    plain_trainer(4).fit(fixed := new(lightsac.SAC, data, alpha=0.02, learn_alpha=False), data, ckpt_path="saved.ckpt")
    assert alpha(fixed) == pytest.approx(0.02)
    for typed, expected in [(["algo.alpha"], 1), ([], alpha(trained))]:
        model = new(lightsac.SAC, data)
        model.critic.requires_grad_(False)
        assert transfer(checkpoints.read("saved.ckpt"), model, "saved", typed=typed) == []
        assert alpha(model) == expected
        torch.testing.assert_close(model.critic.state_dict(), trained.critic.state_dict())


def test_a_callbacks_cut_outlasts_the_decay_a_resume_and_a_new_rate():
    class Cut(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.optimizers[0].param_groups[0]["lr"] /= 100 if trainer.global_step == 2 else 1

    data = offline(steps=10)
    trainer = fit(new(lightsac.BC, data, lr=0.1, lr_decay="linear"), data, 4, callbacks=[Cut()])
    assert rate(trainer) == pytest.approx(0.1 * 0.7 / 100)
    trainer.save_checkpoint("saved.ckpt")
    (trainer := plain_trainer(6)).fit(new(lightsac.BC, data, lr=0.2, lr_decay="linear"), data, ckpt_path="saved.ckpt")
    assert rate(trainer) == pytest.approx(0.2 * 0.5 / 100)


def test_a_clip_that_was_not_given_again_is_the_checkpoints():
    data = offline()
    fit(new(lightsac.IQL, data, observation_clip=2), data, 1).save_checkpoint("saved.ckpt")
    plain_trainer(2).fit(model := new(lightsac.IQL, data), data, ckpt_path="saved.ckpt")
    assert model.normaliser.clip == model.settings.observation_clip == 2


def test_a_decay_needs_an_end():
    data = offline()
    with pytest.raises(lightsac.UserError, match="when the run ends"):
        fit(new(lightsac.BC, data, lr_decay="linear"), data, -1, max_epochs=2)
    trainer = fit(new(lightsac.BC, data, lr=0.1, lr_decay="linear"), data, -1, max_epochs=2, limit_train_batches=2)
    assert rate(trainer) == pytest.approx(0.1 / 4)


def test_a_scheduler_is_stepped_or_refused():
    class Scheduled(lightsac.BC):
        interval = "step"

        def configure_optimizers(self):
            optimizers = super().configure_optimizers()
            halving = torch.optim.lr_scheduler.ExponentialLR(optimizers[0], 0.5)
            return optimizers, [{"scheduler": halving, "interval": self.interval, "frequency": 2}]

    data = offline()
    model = new(Scheduled, data, lr=0.1)
    assert [rate(fit(model, data, 3)) for _ in range(2)] == [0.05, 0.0125]
    model.interval = "epoch"
    with pytest.raises(lightsac.UserError, match="would never step"):
        fit(model, data, 1)


@pytest.mark.parametrize("make", [offline, online])
def test_several_fits_are_one(make):
    models = []
    for calls in ([6], [2, 1, 3]):
        data = make()
        models.append(new(lightsac.SAC, data))
        for updates in calls:
            fit(models[-1], data, updates)
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), atol=0, rtol=0)


class WithKnob(lightsac.BC):
    def build(self):
        super().build()
        self.hparams.w = 1


def test_build_may_add_to_hparams():
    data = offline()
    fit(new(WithKnob, data), data, 1).save_checkpoint("saved.ckpt")
    assert WithKnob.load_from_checkpoint("saved.ckpt").hparams.w == 1


@pytest.mark.parametrize("weights_only", [False, True])
def test_under_weight_averaging_each_file_earns_its_score(weights_only):
    class Recorder(lightning.Callback):
        def on_validation_end(self, trainer, model):
            checkpoints.write(model.weights_of(0), Path("recorded.ckpt"))

    data = online("Pendulum-v1", eval={"episodes": 1, "max_steps": 10})
    model = new(lightsac.SAC, data, lr=0.05, normalize_observations=True)
    best = ModelCheckpoint("best", monitor="eval/return_mean", save_weights_only=weights_only)
    callbacks = [EMAWeightAveraging(decay=0.9), Recorder(), best]
    fit(model, data, 6, callbacks=callbacks, enable_checkpointing=True, val_check_interval=5)
    for path in (best.best_model_path, "recorded.ckpt"):
        loaded = lightsac.SAC.load_from_checkpoint(path)
        assert lightsac.load_policy(path).act([1, 0, 0]) == loaded.act([1, 0, 0])
        (scores,) = plain_trainer(1).validate(loaded, data, verbose=False)
        assert scores["eval/return_mean"] == best.best_model_score.item()


def test_a_run_that_ended_under_weight_averaging_goes_on_exactly():
    def run(updates, path=None):
        data, callbacks = offline(), [EMAWeightAveraging(decay=0.9), lightsac.callbacks.Checkpoint("last.ckpt")]
        model = new(lightsac.BC, data, lr=0.05)
        plain_trainer(updates, callbacks=callbacks, enable_checkpointing=True).fit(model, data, ckpt_path=path)
        return model.state_dict()

    whole, _ = run(6), run(3)
    torch.testing.assert_close(run(6, "last.ckpt"), whole, atol=0, rtol=0)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's list of mapped files")
def test_a_resumed_run_holds_no_part_of_its_checkpoints_file():
    data = offline()
    fit(new(lightsac.BC, data), data, 1).save_checkpoint("mapped.ckpt")
    (trainer := plain_trainer(2, plugins=[AtomicCheckpointIO()])).fit(
        new(lightsac.BC, data), data, ckpt_path="mapped.ckpt"
    )
    assert trainer.optimizers[0].state and "mapped.ckpt" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("slip", ["log_prob", "critics"])
def test_a_loss_that_pairs_every_row_with_every_other_is_refused(slip):
    class AWAC(lightsac.SAC):
        def policy_loss(self, batch):
            q, policy = self.critic(batch.observation, batch.action), self.policy(batch.observation)
            log_prob = policy.log_prob(batch.action)
            features = policy.mean.repeat(1, 1, 4)  # as many as there are rows
            assert batch.mean(q[0] * features + log_prob[..., None] - log_prob[:, None]).shape == (1,)
            return {"loss": batch.mean(q[0] * log_prob if slip == "log_prob" else q.squeeze(-1) - batch.reward)}

    data = offline()
    with pytest.raises(lightsac.UserError, match=r"\[1, 8, 1\] and \[(1|2, 1), 8\] in (mul|sub)"):
        fit(new(AWAC, data), data, 1)

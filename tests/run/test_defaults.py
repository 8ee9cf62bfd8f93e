"""The defaults follow the job, and give way to the user, to papers and to what a run has stored."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from gymnasium import spaces

import lightsac
from lightsac.core.keys import flatten
from lightsac.core.migration import current_config
from lightsac.core.spec import Spec
from lightsac.run.compose.from_python import config_of_call
from lightsac.run.launch import Objects
from lightsac.settings.job import kept_from
from tests.helpers import RANDOM_LOG, TINY, assert_same_training, fit, make_log, online, plain_trainer, results, train
from tests.tasks import random_log

TASK = "env.id=Pendulum-v1"


def config_of(command):
    return config_of_call(None, command.split(), {}, Objects())[0]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (f"algo=sac {TASK} steps=5000", {"learning_starts": 100}),
        (f"algo=sac {TASK} steps=12000", {"learning_starts": 1000}),
        (f"algo=sac {TASK} steps=5000 learning_starts=10000", {"learning_starts": 10_000}),
        ("algo=sac env=halfcheetah steps=100000", {"learning_starts": 10_000, "algo.lr": 1e-3}),
        ("algo=sac env=halfcheetah steps=200000", {"algo.lr": 3e-4, "algo.tau": 0.005, "algo.batch_size": 256}),
        (f"algo=sac {TASK} steps=12000", {"algo.n_step": 1, "algo.normalize_observations": True, "algo.lr": 1e-3}),
        (f"algo=sac {TASK} steps=12000 algo.lr=1e-4", {"algo.lr": 1e-4, "algo.alpha": 0.2, "algo.tau": 0.02}),
        (f"algo=sac {TASK} steps=12000 algo.learn_alpha=false", {"algo.alpha": 1}),
        (f"algo=sac {TASK} steps=12000 net=lstm", {"algo.tau": 0.005}),
        (f"algo=sac {TASK} steps=12000 {RANDOM_LOG} data.mix=0.5", {"algo.tau": 0.005}),
        ("algo=sac env=fetch-reach steps=12000 replay.hindsight=future", {"algo.tau": 0.005}),
        (f"algo=td3 {TASK} steps=12000", {"algo.n_step": 1, "algo.tau": 0.04}),
        (f"algo=td3 {TASK} steps=100000", {"algo.n_step": 1, "algo.tau": 0.005}),
        (f"algo=droq {TASK} steps=30000", {"learning_starts": 10_000}),
        (f"algo=crossq {TASK} steps=20000", {"learning_starts": 5000}),
        (f"algo=crossq {TASK} steps=4000", {"learning_starts": 100}),
        (f"algo=ppo {TASK} steps=1000", {"algo.rollout": 64, "learning_starts": None}),
        (f"algo=ppo {TASK} steps=30720", {"algo.rollout": 512, "algo.batch_size": 128, "algo.critic_lr": 2e-3}),
        (f"algo=ppo {TASK} steps=30720 algo.lr=1e-4", {"algo.lr": 1e-4, "algo.critic_lr": None}),
        (f"algo=ppo {TASK} env.count=1024", {"algo.rollout": 32_768, "algo.batch_size": 1024, "algo.lr": 3e-4}),
        (f"algo=dqn {TASK} steps=20000", {"algo.exploration_steps": 5000, "algo.max_noise_duration": 1}),
        (f"algo=dqn {TASK} steps=100000", {"algo.max_noise_duration": 100, "algo.lr_decay_updates": 100_000}),
        (f"algo=flashsac {TASK} steps=50000", {"algo.lr_decay_updates": 50_000}),
        ("algo=cql data=hopper-medium steps=20000", {"algo.bc_steps": 5000, "algo.lr_decay_updates": 30_000}),
        ("algo=cql data=file data.path=log.csv", {"steps": 30_000}),
        ("algo=cql data=hopper-medium steps=100000", {"algo.bc_steps": 20_000, "algo.tau": 0.005}),
        ("algo=iql data=hopper-medium steps=50000", {"algo.tau": 0.02}),
        ("algo=iql data=hopper-medium steps=20000 algo.tau=0.005", {"algo.tau": 0.005}),
        ("algo=iql data=hopper-medium", {"steps": 1_000_000, "algo.standardize_advantages": False}),
        ("algo=iql data=d4rl/hopper-medium-v2", {"steps": 1_000_000}),
        (f"algo=iql {RANDOM_LOG}", {"steps": 20_000, "algo.tau": 0.05}),
        (f"algo=iql {RANDOM_LOG} steps=1000000", {"steps": 1_000_000, "algo.tau": 0.005}),
        (f"algo=iql {RANDOM_LOG} steps=200000", {"algo.standardize_advantages": True}),
        (f"algo=iql {RANDOM_LOG} algo.beta=10", {"algo.standardize_advantages": False}),
        (f"algo=td3_bc {RANDOM_LOG}", {"algo.n_step": 5, "algo.reward_scale": "auto"}),
        ("algo=td3_bc data=hopper-medium", {"algo.n_step": 1, "algo.reward_scale": 1}),
        (f"algo=rebrac {RANDOM_LOG}", {"algo.batch_size": 256, "algo.lr_decay": "cosine"}),
        (f"algo=cql {RANDOM_LOG} algo.lr=1e-4", {"algo.lr_decay": "none", "algo.policy_lr": None}),
        (f"algo=sysid {RANDOM_LOG}", {"steps": 400}),
        ("algo=cql_rllib data=hopper-medium steps=20000", {"algo.bc_steps": 20_000, "algo.tau": 0.005}),
        ("experiment=hopper-medium algo=rebrac", {"algo.tau": 0.005, "algo.batch_size": 1024}),
    ],
)
def test_what_a_command_gets(command, expected):
    found = flatten(config_of(command).plain())
    assert {key: found[key] for key in expected} == expected


def test_a_larger_log_gets_more_updates_and_slower_targets():
    config = config_of(f"algo=iql {RANDOM_LOG}")
    config.follow_the_job(rows=1_000_000)
    assert (config.steps, config.algo["tau"], config.algo["lr_decay"]) == (200_000, 0.005, "none")
    assert config.chosen == {"steps": 200_000, "algo.standardize_advantages": True, "algo.reward_scale": "auto"}


@pytest.mark.parametrize(
    ("observations", "capacity"),
    [(spaces.Box(0, 255, (84, 84, 3), "uint8"), 202_000), (spaces.Discrete(5000), 1_000_000)],
)
def test_replay_holds_fewer_steps_of_images(observations, capacity):
    config = config_of(f"algo=sac {TASK}")
    config.follow_the_job(Spec.from_spaces(observations, spaces.Box(-1, 1, (2,))))
    assert config.replay.capacity == capacity


@pytest.mark.parametrize(
    ("actions", "steps", "cloning", "q_weight", "beta"),
    [
        (1, 20_000, 0.01, 2.5, 3),
        (6, 20_000, 0.1, 2.5, 1.5),
        (28, 200_000, 0.871, 0.041, 0.32),
        (28, 1_000_000, 0.01, 2.5, 3),
    ],
)
def test_a_policy_with_many_actions_stays_nearer_its_log(actions, steps, cloning, q_weight, beta):
    spec = Spec.from_spaces(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (actions,)))
    rebrac, td3_bc, iql = (config_of(f"algo={algo} {RANDOM_LOG} steps={steps}") for algo in ("rebrac", "td3_bc", "iql"))
    for config in (rebrac, td3_bc, iql):
        config.follow_the_job(spec)
    assert (rebrac.algo["policy_bc_weight"], td3_bc.algo["q_weight"], iql.algo["beta"]) == (cloning, q_weight, beta)


@pytest.mark.parametrize(
    ("actions", "typed", "expected"),
    [
        (3, "", (5, 0)),
        (6, "", (0.05, 0.04)),
        (6, "algo.penalty_weight=10", (10, 0)),
        (6, "algo.cloning_weight=0", (5, 0)),
        (6, "steps=100000", (5, 0)),
    ],
)
def test_a_short_run_of_cql_with_many_actions_relies_on_cloning(actions, typed, expected):
    config = config_of(f"algo=cql {RANDOM_LOG} {typed}")
    config.follow_the_job(Spec.from_spaces(spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (actions,))))
    assert (config.algo["penalty_weight"], config.algo["cloning_weight"]) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *[(f"algo={algo} {RANDOM_LOG} steps=1000000", True) for algo in ("bc", "cql", "rebrac", "fql", "edac")],
        *[(f"algo={algo} {TASK}", True) for algo in ("sac", "td3", "tqc", "dqn", "sac_v")],
        *[(f"algo={algo} {TASK}", False) for algo in ("crossq", "flashsac", "mme", "demme", "sac_2018")],
        ("algo=cql data=hopper-medium", False),
        ("algo=sac env=walker2d", False),
        ("algo=sac env=walker2d steps=500000", True),
        (f"algo=bc {RANDOM_LOG} algo.normalize_observations=false", False),
    ],
)
def test_which_runs_standardise_their_observations(command, expected):
    assert config_of(command).algo["normalize_observations"] is expected


def test_a_clone_learns_from_temperatures_in_kelvins():
    kelvins = np.random.default_rng(0).uniform(390, 400, (400, 3))
    heat = (395 - kelvins[:, :1]) / 10
    log = make_log(kelvins, heat, np.zeros(400), kelvins, np.ones(400))
    run = lightsac.train("bc", data=log, steps=200, run_dir="run")
    assert np.abs(run.policy.act(kelvins) - heat).mean() < 0.03  # about 1 from raw readings


def test_a_key_that_a_checkpoint_lacks_was_at_its_default():
    followed = lightsac.CQL.Settings.model_construct(set(), cloning_weight=0.01)
    assert kept_from({"tau": 0.005}, followed)["cloning_weight"] == 0


def test_a_short_run_learns_says_what_was_chosen_and_goes_on_exactly(capsys):
    command = ["algo=sac", TASK, *TINY]
    run = train(*command, "steps=110")
    assert "learning_starts=100" in capsys.readouterr().out
    assert results(run)["updates"] == 10
    assert_same_training(train(*command, "steps=120"), train(*command, "steps=120", run_dir="whole"))


def test_a_run_keeps_what_was_chosen_when_its_budget_grows():
    command = ["algo=iql", RANDOM_LOG, *TINY[:2]]
    train(*command, "steps=2")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["algo"]["tau"] == 0.05
    assert config_of(" ".join([*command, "steps=500000", "run_dir=run"])).algo["tau"] == 0.05


def test_a_stored_run_without_a_warm_up_keeps_ten_thousand_steps():
    stored = {"algo": {"tau": 0.005}, "data": None, "learning_starts": None}
    assert current_config(stored, 2)["learning_starts"] == 10_000


def test_a_data_module_that_knows_its_steps_fits_the_warm_up_to_them():
    data = lightsac.ReplayDataModule("Pendulum-v1", steps=5000)
    assert data.random_steps(lightsac.SAC(data.spec)) == 100


def test_a_model_follows_the_trainers_budget_unless_it_was_told():
    for given, tau in [({}, 0.05), ({"tau": 0.005}, 0.005)]:
        data = lightsac.OfflineDataModule(random_log(), seed=0)
        model = lightsac.IQL(data.spec, net={"hidden": [8]}, **given)
        fit(model, data, 2)
        assert model.settings.tau == model.hparams["tau"] == tau


def test_a_model_goes_on_with_the_rollout_of_its_checkpoint():
    def trained(steps, **resuming):
        data = online(learning_starts=None, steps=steps)
        model, trainer = lightsac.PPO(data.spec, epochs=1, net={"hidden": [8]}), plain_trainer(-1, max_epochs=-1)
        trainer.fit(model, data, **resuming)
        trainer.save_checkpoint("last.ckpt")
        return model.settings.rollout, model.updates

    rollout, updates = trained(50)
    assert trained(400, ckpt_path="last.ckpt") == (rollout, 400 // rollout)
    assert updates == 50 // rollout > 0


def test_sac_with_choices_gets_no_bonus_for_staying_alive():
    spec = online("FrozenLake-v1").spec
    config = config_of("algo=sac env.id=FrozenLake-v1")
    config.follow_the_job(spec)
    for settings in (config.algo, dict(lightsac.SAC(spec).settings)):
        assert (settings["alpha"], settings["backup_entropy"]) == (0.01, False)
    assert lightsac.SAC(spec, alpha=0.2).settings.backup_entropy


@pytest.mark.parametrize(
    ("task", "steps", "n_step", "alpha", "alpha_lr"),
    [
        ("Pendulum-v1", 10_000, 1, 0.2, 1e-3),
        ("CartPole-v1", 10_000, 3, 0.01, 1e-3),
        ("Hopper-v5", 10_000, 3, 1, 3e-4),
        ("Hopper-v5", 5000, 3, 0.2, 1e-3),
    ],
)
def test_a_short_run_of_sac_follows_its_actions(task, steps, n_step, alpha, alpha_lr):
    data = lightsac.ReplayDataModule(task, steps=steps)
    config, own = config_of(f"algo=sac env.id={task} steps={steps}"), lightsac.SAC(data.spec)
    config.follow_the_job(data.spec)
    own.follow_the_job(data.job())
    for model in (own, lightsac.SAC(data.spec, **config.settings)):
        rates = [model.learning_rate(name, getattr(model, name)) for name in ("policy", "critic", "temperature")]
        assert (model.settings.n_step, model.settings.alpha, rates) == (n_step, alpha, [1e-3, 1e-3, alpha_lr])


@pytest.mark.parametrize(
    ("task", "activation", "entropy_weight"),
    [("Pendulum-v1", "relu", 0.005), ("CartPole-v1", "tanh", 0.005), ("FrozenLake-v1", "tanh", 0.05)],
)
def test_ppo_follows_the_spaces_on_the_command_line_and_in_python(task, activation, entropy_weight):
    data = lightsac.ReplayDataModule(task, steps=5000)
    config, model = config_of(f"algo=ppo env.id={task} steps=5000"), lightsac.PPO(data.spec)
    config.follow_the_job(data.spec)
    model.follow_the_job(data.job())
    assert config.net["activation"] == model.settings.net.activation == activation
    assert config.algo["entropy_weight"] == model.settings.entropy_weight == entropy_weight


def test_ppo_goes_on_with_the_activation_of_its_checkpoint():
    def trained(steps, net, **resuming):
        data = online("CartPole-v1", learning_starts=None, steps=steps)
        model = lightsac.PPO(data.spec, epochs=1, net={"hidden": [8], **net})
        trainer = plain_trainer(-1, max_epochs=-1)
        trainer.fit(model, data, **resuming)
        trainer.save_checkpoint("last.ckpt")
        return model.settings.net.activation, repr(model.policy)

    first = trained(50, {"activation": "relu"})
    assert trained(100, {}, ckpt_path="last.ckpt") == first


def test_only_a_new_stock_model_gets_a_short_runs_inputs_and_targets():
    class Own(lightsac.SAC):
        pass

    data = lightsac.ReplayDataModule("Pendulum-v1", steps=5000)
    new, own, loaded = (kind(data.spec, net={"hidden": [8]}) for kind in (lightsac.SAC, Own, lightsac.SAC))
    loaded.policy.load_state_dict(own.policy.state_dict())
    for model in (new, own, loaded):
        model.follow_the_job(data.job())
    assert [(x.normaliser.enabled, x.settings.tau) for x in (new, own, loaded)] == [(True, 0.02), *[(False, 0.005)] * 2]
    assert [x.temperature.log_alpha.exp().item() for x in (new, own)] == pytest.approx([0.2, 1])

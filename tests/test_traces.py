"""The real modules and the real update reproduce what was recorded from other libraries."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

import lightsac
from lightsac.core import randomness
from lightsac.core.batch import Observation
from lightsac.replay.windows import Windows
from tests.helpers import GPU, fit, make_log, traced_only

TWINS = {"q1": ("critic", 0), "q2": ("critic", 1), "pi": ("policy", 0), "pi_t": ("policy", 0), "v": ("value", 0)}
HOMES = TWINS | {
    "target_q1": ("critic_target", 0),
    "target_q2": ("critic_target", 1),
    "target_v": ("value_target", 0),
    "target_pi": ("policy_target", 0),
    "pi_e": ("explorer", 0),
    "v_rr": ("value", 0),
    "v_re": ("entropy_value", 0),
    "target_v_rr": ("value_target", 0),
    "target_v_re": ("entropy_value_target", 0),
    "q_rr1": ("critic", 0),
    "q_rr2": ("critic", 1),
    "q_re1": ("entropy_critic", 0),
    "q_re2": ("entropy_critic", 1),
}
RENAMED = {
    "policy_delay": "policy_interval",
    "smoothing_std": "target_noise",
    "smoothing_clip": "target_noise_clip",
    "inverse_temperature": "beta",
}
ALGORITHMS = {
    "sac": "SAC",
    "sac_v": "SACV",
    "mme": "MME",
    "demme": "DEMMESAC",
    "bc": "BC",
    "td3_bc": "TD3BC",
    "iql": "IQL",
}
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def compile(request, device, monkeypatch):
    """On a CPU, machine code takes half a minute for each, so it is made only with LIGHTSAC_TEST_COMPILER=1."""
    if device == "cpu" and not os.environ.get("LIGHTSAC_TEST_COMPILER"):
        monkeypatch.setattr("lightsac.engine.inductor.compiled", traced_only)
    return request.param


def read(name):
    return json.loads((Path(__file__).parent / "traces" / f"{name}.json").read_text())


def hidden(network):
    return [len(network[f"{layer}/affine/b"]) for layer in (0, 1)]


def pairs(model, recorded, of=lambda parameter: parameter.data):
    for name, network in recorded.items():
        if name == "temperature":  # fixed in the recording
            continue
        home, member = HOMES[name]
        for key, values in network.items():
            if key == "log_std":
                parameter = model.policy.spread
            else:
                layer = getattr(model, home).mlp.layers[int(key[0])]
                parameter = layer.weight if key.endswith("W") else layer.bias
            ours = of(parameter)[member]
            yield f"{name}/{key}", ours, torch.tensor(values).view_as(ours)


def settings_for(name, recorded):
    settings = {RENAMED.get(key, key): x for key, x in recorded.items() if not key.endswith(("updates", "log_std"))}
    assert settings["optimizer"] == "sgd"
    settings |= {"optimizer": {"_target_": "torch.optim.SGD"}, "normalize_observations": False}
    if name in ("sac", "sac_v"):
        settings["learn_alpha"] = False
    if name == "sac":
        settings["critic_lr"] = 2 * settings["lr"]  # the recording's loss has no factor 1/2
    if name == "td3_bc":
        settings |= {"q_weight": settings.pop("alpha"), "n_step": 1, "reward_scale": 1}
    return settings


def as_recorded(trace, device, monkeypatch, last=None):
    """Data of which every batch is the whole, while every draw of noise is the recorded one."""
    rows = torch.arange(len(trace["batch"]["reward"]), device=device)[None]
    monkeypatch.setattr("lightsac.replay.sampler.Sampler.uniform_rows", lambda self, count: rows)
    monkeypatch.setattr(randomness, "normal", lambda shape, like: like.new_tensor(trace["noise"]).view(shape))
    return lightsac.OfflineDataModule(make_log(**trace["batch"], last=last))


def load(model, recorded, without=("normaliser",)):
    state = model.state_dict()
    assert recorded.keys() == {key for key in state if key.partition(".")[0] not in without}
    model.load_state_dict(state | {key: torch.tensor(x) for key, x in recorded.items()})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["CrossQ", "TQC", "ReBRAC"])
def test_every_weight_and_statistic_follows_the_recording(name, device, compile, monkeypatch):
    trace = read(name.lower())
    data = as_recorded(trace, device, monkeypatch, last=trace["batch"]["terminated"])
    updates = trace["settings"].pop("updates")
    model = getattr(lightsac, name)(data.spec, compile, optimizer=torch.optim.SGD, **trace["settings"])
    load(model, trace["before"])

    fit(model, data, updates, accelerator=device, devices=1)

    assert not compile or model._run_update.graphs
    ours = {key: model.state_dict()[key].float() for key in trace["after"]}
    torch.testing.assert_close(ours, {key: torch.tensor(x) for key, x in trace["after"].items()}, atol=1e-5, rtol=0)
    assert all(trace["after"][key] != trace["before"][key] for key in ours)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_updates_match_the_recording(name, device, compile, monkeypatch):
    trace = read(name)
    data = as_recorded(trace, device, monkeypatch)
    net = {"hidden": hidden(trace["before"].get("pi") or trace["before"]["pi_t"])}
    model = getattr(lightsac, ALGORITHMS[name])(data.spec, compile, net=net, **settings_for(name, trace["settings"]))
    for _, ours, theirs in pairs(model, trace["before"]):
        ours.copy_(theirs)

    fit(model, data, trace["settings"]["updates"], accelerator=device, devices=1)

    assert not compile or model._run_update.graphs
    for key, ours, theirs in pairs(model, trace["after"]):
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0, msg=key)


@pytest.mark.parametrize("name", ["ppo", "td3", "dqn", "qr_dqn"])
def test_online_updates_follow_those_of_stable_baselines(name, monkeypatch):
    trace = read(name)
    log = as_recorded(trace, "cpu", monkeypatch, last=trace["batch"]["terminated"]).dataset.log
    if "chosen" in trace:
        log = replace(log, action_space=Discrete(3), action=np.array(trace["chosen"]))
        trace["settings"]["n_step"] = 1  # as in Stable-Baselines3
    data, updates = lightsac.OfflineDataModule(log), trace["settings"].pop("updates")
    kind = getattr(lightsac, name.removeprefix("qr_").upper())
    model = kind(data.spec, optimizer=torch.optim.SGD, normalize_observations=False, **trace["settings"])
    weights = {key: x for key, x in model.state_dict().items() if not key.startswith("normaliser.")}
    assert trace["before"].keys() == {key for key in weights if not key.endswith(".epsilon")}
    model.load_state_dict({key: torch.tensor(x) for key, x in trace["before"].items()}, strict=False)
    replay = data.dataset.replay(~data.held_out_episodes, torch.device("cpu"))
    batch = Windows(replay, model).batch(torch.arange(len(log))[None])
    if "extras" in trace:
        extras = {key: torch.tensor([x]) for key, x in trace["extras"].items()}
        batch = batch._replace(extras=extras | {key: extras[key][..., None] for key in ("value", "return")})

    for _ in range(updates):
        model.update(batch)
        model.updates += 1

    after = {key: torch.tensor(x) for key, x in trace["after"].items()}
    torch.testing.assert_close({key: weights[key] for key in after}, after, atol=1e-5, rtol=0)
    assert all(trace["after"][key] != trace["before"][key] for key in after)


def test_simba_computes_what_sbx_does():
    trace = read("simba")
    spec = lightsac.OfflineDataModule(make_log(**trace["batch"])).spec
    model = lightsac.SAC(spec, net=trace["net"] | {"trunk": lightsac.Simba})
    load(model, trace["weights"], without=("normaliser", "critic_target", "temperature"))
    observation, action = (torch.tensor([trace["batch"][key]]) for key in ("observation", "action"))

    policy, q = model.policy(Observation(observation)), model.critic(Observation(observation), action)

    ours = {"mean": policy.mean[0], "std": policy.log_std[0].exp(), "q": q[:, 0]}
    torch.testing.assert_close(ours, {key: torch.tensor(trace[key]) for key in ours}, atol=1e-5, rtol=0)


def test_cql_critic_loss_and_gradient_match_the_recording():
    trace = read("cql_critic")
    # A true ending makes the reward the whole target.
    log = make_log(
        trace["observation"], trace["action"], trace["target"], trace["observation"], [True] * len(trace["target"])
    )
    data, settings = lightsac.OfflineDataModule(log), trace["settings"]
    net = {"hidden": hidden(trace["weights"]["q1"])}
    model = lightsac.CQL(
        data.spec,
        net=net,
        penalty_weight=settings["weight"],
        penalty_temperature=settings["temperature"],
        sampled_gradient=None,
    )
    for _, ours, theirs in pairs(model, trace["weights"]):
        ours.copy_(theirs)
    model.proposals = lambda batch: (torch.tensor([trace["proposals"]]), torch.tensor([trace["proposal_log_density"]]))
    replay = data.dataset.replay(~data.held_out_episodes, torch.device("cpu"))

    found = model.critic_loss(Windows(replay, model).batch(torch.arange(len(log))[None]))
    found["loss"].backward()

    assert found["penalty"].item() == pytest.approx(trace["penalty"], abs=1e-5)
    assert found["loss"].item() == pytest.approx(trace["loss"], abs=1e-5)
    for key, ours, theirs in pairs(model, trace["gradient"], of=lambda parameter: parameter.grad):
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0, msg=key)

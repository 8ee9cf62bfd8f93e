"""Encoders that come with weights: a model of timm by its name, or a module from Python."""

import importlib.util
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import lightsac
from lightsac.core import blueprint
from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from tests.helpers import SMALL, TINY, checkpoint, fit, online

TOUCH = "lightsac/Touch-v0"
SHORT = {"env": TOUCH, "learning_starts": 20, "steps": 22, "run_dir": "run"}


class StandIn(nn.Sequential):
    pretrained_cfg = {"mean": (0.4, 0.5, 0.6), "std": (0.1, 0.2, 0.3)}

    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4))

    def forward_features(self, x):
        return self(x)


@pytest.fixture
def hub(monkeypatch):
    def create_model(name, pretrained, num_classes):
        model = StandIn()
        if pretrained:
            if not found.is_reachable:
                raise ConnectionError("no route")
            model.load_state_dict(found.model.state_dict())
        return model

    found = SimpleNamespace(model=StandIn().eval(), is_reachable=True)
    found.model[1].running_mean.fill_(0.5)
    monkeypatch.setitem(sys.modules, "timm", SimpleNamespace(create_model=create_model, list_models=lambda: ["tiny"]))
    return found


def weights(folder, prefix="policy.encoder.body.0.network."):
    return {key.removeprefix(prefix): x for key, x in checkpoint(folder)["state_dict"].items() if prefix in key}


def test_a_pretrained_encoder_stays_as_it_came_and_is_fetched_only_once(hub):
    run = lightsac.train("sac", "net.pretrained=timm/tiny", *TINY, **SHORT)
    hub.is_reachable = False
    run.train(steps=24)
    torch.testing.assert_close(weights("run"), dict(hub.model.state_dict()), rtol=0, atol=0)
    encoder, image = lightsac.load_policy("run").actor.policy.encoder, torch.randint(256, (1, 2, 3, 32, 32)).byte()
    mean, std = (torch.tensor(x)[:, None, None] for x in StandIn.pretrained_cfg.values())
    found = encoder.body[0](encoder.inputs(Observation(torch.zeros(1, 2, 2), image)))
    torch.testing.assert_close(found, hub.model((image[0] / 255 - mean) / std).flatten(1))
    with pytest.raises(UserError, match="could not be loaded: no route"):
        fit(lightsac.SAC(online(TOUCH).spec, net={"pretrained": "tiny"}), online(TOUCH), 1)
    with pytest.raises(UserError, match="not a model of timm"):
        lightsac.SAC(online(TOUCH).spec, net={"pretrained": "tinny"})


def test_thawed_it_learns_and_keeps_its_batch_statistics(hub):
    data = online(TOUCH)
    model = lightsac.SAC(data.spec, batch_size=8, net={"hidden": [8], "pretrained": "tiny", "freeze_encoder": False})
    fit(model.train(), data, 2)
    network = model.policy.encoder.body[0].network
    assert 0 < (network[0].weight - hub.model[0].weight).abs().max() < 0.01
    assert torch.equal(network[1].running_mean, hub.model[1].running_mean)


def test_a_module_from_python_is_trained_from_its_weights_and_loads_without_it(monkeypatch):
    module = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 5)).eval()
    module[0].requires_grad_(False)
    run = lightsac.train("sac", *TINY, net={"encoder": module}, **SHORT)
    seen = gym.make(TOUCH).reset(seed=0)[0]
    action = run.policy.act(seen)
    monkeypatch.setattr(blueprint, "WEIGHTS", {})  # as in another process
    np.testing.assert_array_equal(lightsac.load_policy("run").act(seen), action)
    lightsac.load_run("run").train(steps=24)
    found = weights("run", "policy.encoder.body.network.")
    changed = {key for key, x in module.state_dict().items() if not torch.equal(x, found[key])}
    assert changed == {"1.weight", "1.bias", "3.weight", "3.bias"}
    assert (found["3.weight"] - module[3].weight).abs().max() < 0.01


def test_a_module_that_a_checkpoint_cannot_hold_is_refused():
    class Scaled(nn.Flatten):
        def forward(self, x):
            return self.function(super().forward(x))

    scaled, hooked = Scaled(), nn.Flatten()
    scaled.function = torch.tanh
    hooked.register_forward_hook(lambda *_: None)
    for module, cause in ((scaled, "no attribute 'function'"), (hooked, "has a hook")):
        with pytest.raises(UserError, match=cause):
            lightsac.SAC(online(TOUCH).spec, net={"encoder": module})


@pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="timm is not installed")
def test_timms_resnet():
    import timm
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors")
    if not isinstance(file, str):
        pytest.skip("its weights have not been downloaded")
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    for net in ({"pretrained": "resnet18.a1_in1k"}, {"encoder": resnet, "freeze_encoder": True}):
        data = online(TOUCH)
        model = lightsac.SAC(data.spec, **SMALL | {"net": net})
        fit(model, data, 2)
        (found,) = [x for x in model.modules() if isinstance(x, type(resnet))]
        torch.testing.assert_close(found.state_dict(), resnet.state_dict(), rtol=0, atol=0)

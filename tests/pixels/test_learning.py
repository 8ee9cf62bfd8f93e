"""Random shifts, and one encoder that the critics train."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import lightsac
from lightsac.core.batch import Batch, Observation
from lightsac.core.codec import Codec
from lightsac.core.errors import UserError
from lightsac.core.images import resized
from lightsac.core.spec import Spec
from lightsac.engine import inductor
from lightsac.engine.compiled import CompiledUpdate
from lightsac.nets.pictures import pictures, shifted
from tests.helpers import (
    GPU,
    SMALL,
    TINY,
    assert_same_training,
    checkpoint,
    fit,
    online,
    plain_trainer,
    traced_only,
    train,
)

ACTION = spaces.Box(-1, 1, (2,))
CAMERAS = spaces.Dict(
    depth=spaces.Box(0, np.inf, (20, 24)),
    state=spaces.Box(-1, 1, (2,)),
    top=spaces.Box(0, 255, (20, 24, 3), np.uint8),
    wrist=spaces.Box(0, 255, (1, 16, 16), np.uint8),
)
SPEC = Spec.from_spaces(spaces.Box(0, 255, (16, 16, 3), np.uint8), ACTION)
RIG = f"{__name__}:Rig-v0"


class Rig(gym.Env):
    """Cameras of two sizes, and a depth image with holes."""

    observation_space, action_space = CAMERAS, ACTION

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(np.zeros(2))[0], {}

    def step(self, action):
        rng = self.np_random
        seen = {key: rng.integers(256, size=CAMERAS[key].shape, dtype=np.uint8) for key in ("top", "wrist")}
        seen |= {"depth": rng.choice(np.float32([0.4, 2, np.nan, np.inf]), (20, 24)), "state": np.float32(action)}
        return seen, float(action[0]), False, False, {}


gym.register("Rig-v0", Rig, max_episode_steps=7)


def random_batch(spec=SPEC, rows=8, frames=1):
    def observation():
        planes, *size = spec.image_shape
        image = torch.randint(256, (1, rows, frames * planes, *size), dtype=torch.uint8)
        return Observation(torch.randn(1, rows, spec.vector_size), image)

    action, reward = torch.rand(1, rows, 2), torch.randn(1, rows, 1)
    return Batch(observation(), action, reward, torch.full_like(reward, 0.9), observation())


def convolutions_of(model):
    return [x for x in model.modules() if isinstance(x, nn.Conv2d)]


def test_each_camera_reaches_the_network_whole_and_depth_keeps_its_millimetres():
    spec = Spec.from_spaces(CAMERAS, ACTION)
    seen, codec = Rig().reset(seed=0)[0], Codec(spec)
    seen["depth"][0, :4] = 1.0, 1.001, np.nan, np.inf
    image = codec.encode([x[None] for x in codec.split(seen)[0]], None).image
    assert image.numel() == 20 * 24 * 5 + 16 * 16
    large, small = pictures(spec, torch.cat([image, image], 1)[None], torch.float32)
    for frame in (0, 1):
        assert large[0, 4 * frame, 0, :4].tolist() == pytest.approx([0.5, 0.50025, 0, 1], abs=1e-5)
        assert torch.equal(large[0, 4 * frame + 1 : 4 * frame + 4], torch.tensor(seen["top"]).permute(2, 0, 1) / 255)
        assert torch.equal(small[0, frame], torch.tensor(seen["wrist"][0]) / 255)


def test_a_shift_moves_all_of_a_rows_frames_alike_by_up_to_4_pixels_in_84():
    spec = Spec.from_spaces(spaces.Box(0, 255, (2, 84, 84), np.uint8), ACTION)
    place = torch.arange(84, dtype=torch.uint8)
    image = torch.stack(torch.meshgrid(place, place, indexing="ij")).repeat(1, 150, 2, 1, 1)
    batch = random_batch(rows=150)._replace(observation=Observation(None, image))
    torch.manual_seed(0)
    moved = shifted(spec, batch._replace(next_observation=batch.observation), None)
    now, later = (x.image[0].long() for x in (moved.observation, moved.next_observation))
    offsets = now[:, :2, 42, 42] - 42
    assert set(offsets[:, 0].tolist()) == set(offsets[:, 1].tolist()) == set(range(-4, 5))
    assert torch.equal(now, (image[0] + offsets.repeat(1, 2)[..., None, None]).clamp(0, 83))
    assert (now != later).flatten(1).any(1).float().mean() > 0.9


def test_cameras_of_other_sizes_are_shifted_each_within_itself():
    spec = Spec.from_spaces(CAMERAS, ACTION)
    batch = random_batch(spec, frames=2)
    before, after = (pictures(spec, x.observation.image, torch.float32) for x in (batch, shifted(spec, batch, 1)))
    for old, new in zip(before, after, strict=True):
        crops = old.unfold(2, old.shape[2] - 2, 1).unfold(3, old.shape[3] - 2, 1)
        fits = (crops == new[:, :, None, None, 1:-1, 1:-1]).all((1, 4, 5)).flatten(1)
        assert fits.any(1).all()
        assert not fits[:, 4].all()


@pytest.mark.parametrize(
    "name", ["SAC", "SACV", "MME", "DEMMESAC", "TQC", "EDAC", "TD3", "TD3BC", "IQL", "CQL", "FQL", "CrossQ", "FlashSAC"]
)
def test_there_is_one_encoder_and_only_the_critic_trains_it(name):
    def update(critic_lr):
        torch.manual_seed(0)
        net = {"hidden": [8]} if name not in ("CrossQ", "FlashSAC") else {"policy_hidden": [8], "critic_hidden": [8]}
        model = getattr(lightsac, name)(SPEC, batch_size=8, net=net)
        layer, _ = convolutions_of(model)
        for optimizer in model.descent.optimizers:
            if {id(x) for x in model.critic.parameters()} & {id(x) for x in optimizer.param_groups[0]["params"]}:
                optimizer.param_groups[0]["lr"] = critic_lr
        before, passes = layer.weight.clone(), []
        layer.register_forward_hook(lambda _, given, output: passes.append(output.requires_grad))
        for updates in range(3):
            model.try_update(random_batch(), updates)
        return not torch.equal(layer.weight, before), passes

    assert not update(0.0)[0]
    has_moved, passes = update(1e-3)
    assert has_moved
    if name not in ("CrossQ", "FlashSAC"):  # whose critics read both observations as one batch
        assert passes == [True, False] * 3


def test_the_shared_encoder_gets_the_gradient_of_the_critics_loss():
    model, batch = lightsac.IQL(SPEC, batch_size=8, net={"hidden": [8], "augment": "none"}), random_batch()
    weight = convolutions_of(model)[0].weight
    (expected,) = torch.autograd.grad(model.critic_loss(batch)["loss"].sum(), weight)
    model.try_update(batch, 0)
    torch.testing.assert_close(weight.grad, expected)


class Twice(lightsac.SAC):
    def update(self, batch):
        mirrored = batch._replace(observation=batch.observation._replace(image=batch.observation.image.flip(-1)))
        losses = [self.descend(self.critic, self.q_loss, x)["critic/loss"] for x in (batch, mirrored, batch)]
        assert len(set(map(float, losses))) == 3
        return {}

    def q_loss(self, batch):
        return batch.mean(self.critic(batch.observation, batch.action)[0].square())


def test_a_users_update_may_step_the_critic_again_and_on_images_of_its_own():
    model, passes = Twice(SPEC, **SMALL), []
    convolutions_of(model)[0].register_forward_hook(lambda *_: passes.append(1))
    model.try_update(random_batch(), 0)
    assert len(passes) == 3


def test_the_defaults_follow_the_task_and_what_would_do_nothing_is_refused():
    board = Spec.from_spaces(spaces.Box(0, 255, (7, 7, 3), np.uint8), ACTION)
    models = lightsac.BC(SPEC), lightsac.SAC(board), lightsac.PPO(SPEC)
    chosen = [(x.settings.net.augment, x.settings.net.share_encoder) for x in models]
    assert chosen == [("shift", True), ("none", True), ("none", False)]
    layer = convolutions_of(models[0])[0]
    before = layer.weight.clone()
    models[0].try_update(random_batch(), 0)
    assert not torch.equal(layer.weight, before)
    vectors = Spec.from_spaces(ACTION, ACTION)
    for key, value in {"augment": "shift", "share_encoder": True, "pretrained": "resnet18"}.items():
        with pytest.raises(UserError, match=f"net.{key} has no effect"):
            lightsac.SAC(vectors, net={key: value})
    with pytest.raises(UserError, match=r"net\.augment would change the probabilities"):
        lightsac.PPO(SPEC, net={"augment": "shift"})


def test_a_run_with_several_cameras_frames_and_memory_resumes_exactly():
    words = ["algo=sac", f"env.id={RIG}", "learning_starts=20", "net.frames=2", "net=gru", *TINY]
    whole = train(*words, "steps=26", run_dir="whole")
    train(*words, "steps=23")
    assert_same_training(whole, train(*words, "steps=26"))
    assert not any(key.startswith("critic.encoder.body.0") for key in checkpoint(whole)["state_dict"])


def test_a_clone_of_resized_frames_starts_sac_whose_export_and_q_take_them_at_full_size():
    onnxruntime = pytest.importorskip("onnxruntime")
    seen = [Rig().reset(seed=seed)[0] for seed in range(9)]
    frames = {key: np.stack([x[key] for x in seen]) for key in CAMERAS}
    now, later = ({key: x[rows] for key, x in frames.items()} for rows in (slice(-1), slice(1, None)))
    steps = now, np.full((8, 2), 0.5, np.float32), np.ones(8, np.float32), later, np.ones(8, bool), np.ones(8, bool)
    log = lightsac.Log("rig", "file", CAMERAS, ACTION, *steps)
    clone = lightsac.train("bc", "data.resize=20", *TINY, data=log, env=RIG, steps=2, run_dir="clone")
    words = ["init_from=clone", "data.mix=0.5", "algo.lr=1e-9", "steps=20", *TINY]
    run = lightsac.train("sac", *words, data=log, env=RIG, run_dir="run")
    action = run.policy.act(seen[0])
    np.testing.assert_allclose(action, clone.policy.act(seen[0]), atol=1e-4)
    small = resized(seen[0]["top"].transpose(2, 0, 1), (20, 20)).transpose(1, 2, 0)
    assert np.array_equal(run.policy.act(seen[0] | {"top": small}), action)
    run.export("policy.onnx")
    inputs = {f"observation.{key}": x[None] for key, x in seen[0].items()}
    np.testing.assert_allclose(onnxruntime.InferenceSession("policy.onnx").run(None, inputs)[0][0], action, atol=1e-5)
    assert run.q(seen[0], action) != run.q(seen[0] | {"wrist": 255 - seen[0]["wrist"]}, action)


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=GPU)])
def test_the_update_compiles(monkeypatch, accelerator):
    if accelerator == "cpu":
        monkeypatch.setattr(inductor, "compiled", traced_only)
    data = online(RIG)
    model = lightsac.SAC(data.spec, compile=True, **SMALL)
    fit(model, data, 4, accelerator=accelerator)
    assert isinstance(model._run_update, CompiledUpdate)
    assert model._run_update.graphs


def test_a_model_goes_on_unshared_and_unshifted_if_its_checkpoint_was():
    def trained(updates, net):
        torch.manual_seed(0)
        data = online("lightsac/Touch-v0")
        model = lightsac.SAC(data.spec, batch_size=8, net={"hidden": [8], **net})
        return model, fit(model, data, updates)

    plain = {"augment": "none", "share_encoder": False}
    whole, _ = trained(4, plain)
    trained(2, plain)[1].save_checkpoint("half.ckpt")
    data = online("lightsac/Touch-v0")
    model = lightsac.SAC(data.spec, **SMALL)
    plain_trainer(4).fit(model, data, ckpt_path="half.ckpt")
    torch.testing.assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)

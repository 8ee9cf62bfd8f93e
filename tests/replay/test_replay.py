"""Seeded properties of replay. Every observation spells out its lane, episode and time."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import lightsac
from lightsac.core.batch import Observation, Steps
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.replay.priorities import Priorities
from lightsac.replay.storage import Replay
from lightsac.replay.windows import Windows
from tests.helpers import fit
from tests.tasks import random_log

CPU = torch.device("cpu")
SPEC = Spec.from_spaces(
    spaces.Dict(camera=spaces.Box(0, 255, (2, 2), np.uint8), where=spaces.Box(0, 1e6, (3,))), spaces.Box(-1, 1, (1,))
)


def observe(where):
    return Observation(where.clone().float(), where[:, 2, None, None, None].expand(-1, 1, 2, 2).to(torch.uint8))


def filled(seed):
    """Lanes that step at uneven rates into a ring that has wrapped, restored from its own state."""
    rng = np.random.default_rng(seed)
    capacity = int(rng.integers(10, 60))
    replay, where = Replay(SPEC, capacity, CPU, envs=3), torch.tensor([[lane, 0, 0] for lane in range(3)])
    for step in range(70):
        lanes = [lane for lane in range(3) if rng.random() < 0.7] or [0]
        now = where[lanes]
        where[lanes, 2] += 1
        last = torch.from_numpy(rng.random(len(lanes)) < 0.2)
        terminated = last & torch.from_numpy(rng.random(len(lanes)) < 0.5)
        action = now[:, 2:] / 100 + 0.01
        replay.add(Steps(observe(now), action, torch.ones(len(lanes)), observe(where[lanes]), terminated, last), lanes)
        for lane in torch.tensor(lanes)[last]:
            where[lane, 1:] = torch.tensor([where[lane, 1] + 1, 0])
        if step == 50:
            state, replay = replay.state_dict(), Replay(SPEC, capacity, CPU, envs=3)
            replay.load_state_dict(state)
    held = dict(
        zip(map(tuple, replay.column("vector").tolist()), replay.column("terminated")[:, 0].tolist(), strict=True)
    )
    return replay, held


def everything(replay, algorithm="SAC", **settings):
    return Windows(replay, getattr(lightsac, algorithm)(SPEC, gamma=0.5, **settings)).batch(
        torch.arange(len(replay))[None]
    )


def run_of(held, lane, episode, time, longest, direction=1):
    """How many consecutive steps from `time` are still held."""
    return next((k for k in range(longest) if (lane, episode, time + direction * k) not in held), longest)


@pytest.mark.parametrize("seed", range(8))
def test_n_step_windows_stay_within_held_steps_of_one_episode(seed):
    replay, held = filled(seed)
    both = everything(replay, "DEMMESAC", n_step=2, entropy_n_step=4, alpha_pi=1)
    for batch, n in [(both, 2), (both.second, 4)]:
        for row, (lane, episode, time) in enumerate(batch.observation.vector[0].tolist()):
            k = run_of(held, lane, episode, time, n)
            assert batch.next_observation.vector[0, row].tolist() == [lane, episode, time + k]
            assert batch.reward[0, row].item() == 2 - 2 * 0.5**k
            assert batch.discount[0, row].item() == 0.5**k * (1 - held[lane, episode, time + k - 1])


@pytest.mark.parametrize("seed", range(8))
def test_frame_stacks_hold_the_last_frames_of_their_episode(seed):
    replay, held = filled(seed)
    batch = everything(replay, net={"frames": 3})
    for row, (lane, episode, time) in enumerate(batch.observation.vector[0].tolist()):
        oldest = time + 1 - run_of(held, lane, episode, time, 3, -1)
        expected = [max(time + k, oldest) for k in (-2, -1, 0, 1)]
        assert batch.observation.image[0, row, :, 0, 0].tolist() == expected[:3]
        assert batch.next_observation.image[0, row, :, 0, 0].tolist() == expected[1:]
    assert len(replay.frames.slot_of) == (replay.following[: len(replay)] < 0).sum()  # no frame is held twice


@pytest.mark.parametrize("seed", range(8))
def test_sequences_are_consecutive_and_padding_is_masked(seed):
    replay, held = filled(seed)
    batch = everything(replay, n_step=2, net={"memory": "gru", "burn_in": 2, "unroll": 3})
    window, history = batch.observation.vector[0], batch.observation.history
    for row, (lane, episode, time) in enumerate(window[:, 2].tolist()):
        assert (window[row, :, :2] == torch.tensor([lane, episode])).all()
        ahead, behind = run_of(held, lane, episode, time, 3), run_of(held, lane, episode, time, 3, -1) - 1
        assert batch.mask[0, row].tolist() == [k < ahead for k in range(3)]
        assert history.exists[0, row].tolist() == [behind >= 2, behind >= 1]
        for k in range(-behind, ahead + 1):
            assert window[row, 2 + k, 2] == time + k
            led_here = (time + k) / 100 if (lane, episode, time + k - 1) in held else 0
            assert history.previous_action[0, row, 2 + k].item() == pytest.approx(led_here)
        for k in range(ahead):
            assert batch.next_observation.history.position[0, row, k] == k + run_of(held, lane, episode, time + k, 2)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_replayed_memory_is_what_the_policy_had_while_acting(cell):
    data = lightsac.ReplayDataModule({"id": "tests.tasks:Shapes-v0", "count": 2}, learning_starts=60)
    net = {"memory": cell, "memory_size": 4, "burn_in": 2, "unroll": 2}
    model = lightsac.SAC(data.spec, batch_size=8, lr=1e-30, normalize_observations=False, net=net)
    fit(model, data, 1)
    replay = data.buffer.replay
    rows = (replay.following[: len(replay)] >= 0).nonzero()[:, 0]
    replayed = model.policy.encoder(data.buffer.sampler.windows.batch(rows[None]).observation)[0, :, 0, -4:]
    torch.testing.assert_close(replayed, replay.column("memory")[replay.following[rows], :4])


def test_no_reset_row_is_stored():
    data = lightsac.ReplayDataModule({"id": "tests.tasks:Counter-v0", "count": 2}, learning_starts=30)
    fit(lightsac.SAC(data.spec, batch_size=8, net={"hidden": [4]}), data, 1)
    now, then = (data.buffer.replay.column(name)[:, 0] for name in ("vector", "next_vector"))
    assert (then - now == 1).all()
    assert {then[0::2].max().item(), then[1::2].max().item()} == {3, 5}


@pytest.mark.parametrize("size", [5, 33, 2000])
def test_rows_are_drawn_in_proportion_to_priority(size):
    generator = torch.Generator().manual_seed(size)
    tree, rows = Priorities(size + 7, 0.6, CPU), torch.linspace(0, size - 1, 5).long()
    errors = torch.tensor([0.1, 5, 1, 20, 0.5])
    tree.update(rows, errors)
    drawn, weight = tree.sample(40_000, 0.5, generator)
    priority = (errors + 1e-4) ** 0.6
    shares = (drawn[:, None] == rows).float().mean(0)
    assert shares.sum() == pytest.approx(1)
    torch.testing.assert_close(shares, priority / priority.sum(), atol=0.01, rtol=0)
    assert weight[drawn == rows[3]][0].item() == pytest.approx((priority[0] / priority[3]).sqrt().item())
    tree.admit(torch.tensor([size]))
    assert tree.levels[0].view(-1)[size] == pytest.approx(priority.max().item())


def test_priorities_follow_the_td_errors_of_the_last_update():
    data = lightsac.ReplayDataModule("Pendulum-v1", learning_starts=50, replay={"prioritized": True})
    model = lightsac.MME(data.spec, batch_size=1, net={"hidden": [4]})
    fit(model, data, 1)
    leaves = data.buffer.sampler.state_dict()["priorities"][0]["leaves"]
    assert leaves[leaves != 1].tolist() == pytest.approx([(model.last_update.td_error.item() + 1e-4) ** 0.6])


def test_the_mixing_ratio_sets_the_share_of_logged_rows():
    log = random_log("tests.tasks:Constant-v0")
    log.reward[:] = 7
    data = lightsac.ReplayDataModule("tests.tasks:Constant-v0", learning_starts=40, data=log, mix=0.25)
    fit(lightsac.SAC(data.spec, batch_size=32, net={"hidden": [4]}), data, 1)
    assert data.buffer.next_batch(0).reward.flatten().tolist() == [1] * 24 + [7] * 8


def test_a_million_hopper_steps_fit_in_250_mb():
    replay = Replay(lightsac.ReplayDataModule("Hopper-v5").spec, 1_000_000, CPU)
    assert sum(x.nbytes for x in vars(replay).values() if isinstance(x, torch.Tensor)) < 125e6


def test_a_capacity_beyond_memory_is_refused_with_its_size():
    with pytest.raises(UserError, match=r"needs 64,000\.0 GB"):
        Replay(SPEC, 10**12, CPU)

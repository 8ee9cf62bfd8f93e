"""Action chunks, the flow head and best-of-N."""

import numpy as np
import pytest
import torch

import lightsac
from lightsac.algos.fql import with_whole_chunks
from lightsac.core.batch import Batch, Observation
from lightsac.core.errors import UserError
from lightsac.policy.export.file import export
from lightsac.replay.windows import Windows
from tests.helpers import RANDOM_LOG, SHAPES, SMALL, TINY, assert_same_training, ends, fit, make_log, results, train

QC = ["algo=fql", "algo.chunk=3", "algo.best_of=4", "algo.flow_steps=2", RANDOM_LOG, *TINY]


def two_episodes():
    """Of three steps each. The first truly ends, and the second is cut off."""
    steps = np.arange(6.0)[:, None]
    return make_log(steps, steps / 10, 1 + steps[:, 0], steps + 1, steps[:, 0] == 2, steps[:, 0] % 3 == 2)


def saved(algorithm, **settings):
    data = lightsac.OfflineDataModule(two_episodes())
    model = algorithm(data.spec, normalize_observations=False, **SMALL | settings)
    fit(model, data, 1).save_checkpoint("chunks.ckpt")
    return model, lightsac.load_policy("chunks.ckpt")


def test_chunks_at_the_ends_of_episodes():
    data = lightsac.OfflineDataModule(two_episodes())
    model = lightsac.FQL(data.spec, chunk=2, gamma=0.5, **SMALL)
    batch = Windows(data.dataset.replay(np.ones(2, bool), torch.device("cpu")), model).batch(torch.arange(6)[None])
    assert batch.reward.flatten().tolist() == [2, 3.5, 3, 6.5, 8, 6]
    assert batch.discount.flatten().tolist() == [0.25, 0, 0, 0.25, 0.25, 0.5]
    assert batch.next_observation.vector.flatten().tolist() == [2, 3, 3, 5, 6, 6]
    assert batch.extras["taken"][0, :, 1].tolist() == [1, 1, 0, 1, 1, 0]
    whole = with_whole_chunks(batch)
    assert whole.weight.flatten().tolist() == [1, 1, 1, 1, 1, 0]
    assert whole.action[0, :2].flatten().tolist() == pytest.approx([0, 0.1, 0.1, 0.2])
    assert whole.action[0, 2, 0] == batch.action[0, 2, 0] and whole.action[0, 2, 1] != batch.action[0, 2, 1]

    clone = lightsac.BC(data.spec, chunk=2, **SMALL)
    for weight in clone.parameters():
        weight.data.zero_()
    squares = 0.01 * (0 + 1 + 1 + 4 + 4 + 9 + 16 + 16 + 25 + 25)  # no action beyond an end counts
    assert clone.policy_loss(batch)["loss"].item() == pytest.approx(squares / 12)


def test_each_row_plays_its_chunk_blind_until_it_is_reset():
    model, policy = saved(lightsac.BC, chunk=3)
    plans = model.policy(Observation(torch.tensor([[[0.0], [1.0], [2.0]]]))).mean[0].detach().numpy()
    played = [policy.act([[0.0], [0.0]])]
    policy.reset([1])
    played += [policy.act([[reading], [1.0]]) for reading in (5.0, 5.0, 2.0)]
    expected = [[*plans[0], plans[2, 0]], [plans[0, 0], *plans[1]]]
    np.testing.assert_allclose(np.concatenate(played, 1), expected, atol=1e-6)


def test_best_of_takes_the_highest_q_to_act_and_in_the_target():
    model, policy = saved(lightsac.FQL, best_of=5, chunk=2, gamma=0.5, flow_steps=2)
    state, noise = Observation(torch.ones(1, 1, 1)), torch.randn(1, 1, 10)
    with torch.no_grad():
        candidates = torch.cat([model.flow.integrate(state, x, 2) for x in noise.split(2, -1)], 1)[0]
    best = candidates[model.q([1.0], candidates[..., None]).argmax()]
    played = [policy.act_with([np.ones((1, 1), np.float32)], None, x.numpy())[0].item() for x in (noise[0], -noise[0])]
    assert played == pytest.approx(best.tolist(), abs=1e-6)

    batch = Batch(state, best[None, None], torch.ones(1, 1, 1), torch.full((1, 1, 1), 0.25), state)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lightsac.core.randomness.normal", lambda shape, like: noise.view(shape))
        expected = 1 + 0.25 * model.critic_target(state, batch.action).mean()
        assert model.backup(batch).item() == pytest.approx(expected.item(), abs=1e-6)


def test_a_flow_follows_both_of_two_ways():
    zeros, sides = np.zeros((64, 1)), np.resize([0.7, -0.7], (64, 1))
    data = lightsac.OfflineDataModule(make_log(zeros, sides, zeros[:, 0], zeros, zeros[:, 0]), seed=0)
    torch.manual_seed(0)
    model = lightsac.BC(data.spec, head="flow", lr=1e-2, batch_size=128, net={"hidden": [32, 32]})
    fit(model, data, 300)
    actions = model.act(np.zeros((400, 1)))
    assert min((actions > 0.4).mean(), (actions < -0.4).mean()) > 0.35


@pytest.mark.parametrize(
    ("algorithm", "settings", "name"),
    [
        (lightsac.BC, {}, "policy.c"),
        (lightsac.BC, {"head": "flow", "flow_steps": 2}, "policy.pt2"),
        (lightsac.FQL, {"best_of": 3, "flow_steps": 1}, "policy.onnx"),
    ],
)
def test_an_export_holds_the_queue(algorithm, settings, name):
    policy = saved(algorithm, chunk=3, **settings)[1]
    verdict = export(policy, name).usage[0]  # from episodes of eight steps
    assert "It matches load_policy" in verdict or "no compiler" in verdict
    if policy.actor.always_samples:
        with pytest.raises(UserError, match="random draws"):
            export(policy, "policy.c")


def test_a_run_resumes_in_the_middle_of_its_chunks(capsys):
    online = [*QC, SHAPES, "data.mix=0.5", "env.count=2", "learning_starts=4"]
    whole = train(*online, "steps=32", run_dir="whole")
    train(*online, "steps=16")
    assert_same_training(train(*online, "steps=32"), whole)
    assert results(whole)["return_mean"] is not None
    assert "acts in chunks" in ends(capsys, 2, "select", "whole")
    assert "algo.chunk=3" in ends(capsys, 2, "init_from=whole", "algo=sac", SHAPES, "run_dir=next")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["algo=iql", "algo.chunk=2"], "algo.chunk"),
        (["algo=bc", "algo.best_of=2"], "algo.best_of"),
        (["algo=bc", "algo.flow_steps=2"], "head=flow"),
        ([*QC, "algo.n_step=2"], "n_step has no effect"),
        ([*QC, "algo.distillation_weight=2"], "distillation_weight has no effect"),
    ],
)
def test_what_has_no_effect_is_refused(words, said, capsys):
    assert said in ends(capsys, 2, *words, RANDOM_LOG)

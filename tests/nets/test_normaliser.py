"""Standardising hides nothing that training saw, and makes nothing of what it did not."""

import pytest
import torch

from lightsac.core.batch import Observation, Steps
from lightsac.nets.normaliser import Normaliser
from lightsac.nets.reward_scaler import RewardScaler


def fitted(rows, online, **options):
    normaliser = Normaliser(rows.shape[1], True, **options)
    if online:
        for piece in rows.split(50):
            normaliser.update(piece[None])
    else:
        normaliser.measure(rows)
    return normaliser


def standardised(normaliser, *values):
    return normaliser(Observation(torch.tensor(values)[None, :, None])).vector.flatten()


SMOKE = torch.cat([torch.zeros(990), torch.linspace(10, 100, 10)])[:, None]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_nothing_inside_the_range_is_clipped_in_any_unit(online, unit):
    found = standardised(fitted(SMOKE * unit, online), *(x * unit for x in (40, 90, 100, 500)))
    expected = (torch.tensor([40, 90, 100, 100]) - SMOKE.mean()) / SMOKE.std(correction=0)
    torch.testing.assert_close(found, expected)


def test_a_clip_that_was_set_holds():
    assert standardised(fitted(SMOKE, False, clip=3.0), 40.0, 90.0).tolist() == [3, 3]


@pytest.mark.parametrize("online", [False, True])
def test_a_constant_column_changes_nothing(online):
    assert standardised(fitted(torch.full((200, 1), 21.1), online), 21.1, 21.101, 99.0).tolist() == [0, 0, 0]


def test_a_rare_flag_stays_within_five():
    flag = (torch.arange(10_000) == 7).float()[:, None]
    torch.testing.assert_close(
        standardised(fitted(flag, False), 0, 0.5, 1), torch.tensor([0, 2.5, 5]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(("returns", "scaled"), [([1e-7, 3e-7], 1.0), ([1e-7, 1e-7], 5.0), ([0.0, 0.0], 1e-7)])
def test_rewards_are_scaled_in_any_unit_and_also_while_returns_are_all_alike(returns, scaled):
    scaler = RewardScaler()
    scaler.observe(Steps(*[None] * 7, running_return=torch.tensor(returns)))
    assert scaler(torch.full((1, 1, 1), 1e-7)).item() == pytest.approx(scaled, rel=1e-4)


def test_a_later_log_keeps_the_scale_and_widens_the_range():
    normaliser = fitted(1e-8 * SMOKE, False)
    before = standardised(normaliser, 4e-7, 1e-6)
    normaliser.measure(2e-8 * SMOKE)
    assert torch.equal(standardised(normaliser, 4e-7, 1e-6), before)
    assert standardised(normaliser, 2e-6) > 2 * before[1]

"""The basis in which the errors of a fitted Q function are corrected."""

import math

import torch
from torch import Generator, Tensor

from lightsac.selection.fitted_q.behaviour import Behaviour
from lightsac.selection.fitted_q.transitions import Transitions

# Wider inputs are projected at random, so that the cost stays linear in the log's columns.
LINEAR, IN_PRODUCTS = 128, 12
STATE_WAVES, ACTION_WAVES = 60, 30


def regression(x: Tensor, y: Tensor, ridge: float = 1.0) -> Tensor:
    x = x.double()
    return torch.linalg.solve(x.T @ x + ridge * torch.eye(x.shape[1]), x.T @ y.double()).float()


def products(x: Tensor, y: Tensor) -> Tensor:
    return (x[:, :, None] * y[:, None]).flatten(1)


def with_constant(x: Tensor) -> Tensor:
    """The constant is large, so that a ridge penalty leaves its coefficient alone."""
    return torch.cat([torch.full((len(x), 1), 100.0), x], 1)


class Features:
    """Linear, quadratic and random Fourier features. Their scales are the prior that the ridge penalty expresses."""

    def __init__(self, log: Transitions, behaviour: Behaviour, generator: Generator) -> None:
        def normal(rows: int, columns: int) -> Tensor:
            return torch.randn(rows, columns, generator=generator) / math.sqrt(rows)

        def projection(size: int, most: int) -> Tensor:
            return torch.eye(size) if size <= most else normal(size, most)

        self.log, self.behaviour = log, behaviour
        observations, actions = log.observation.shape[1], log.action.shape[1]
        self.linear, self.few = projection(observations, LINEAR), projection(observations, IN_PRODUCTS)
        self.few_actions = projection(actions, IN_PRODUCTS)
        self.state_waves = normal(observations, STATE_WAVES)
        self.action_waves = normal(observations + actions, ACTION_WAVES)
        self.phases = 2 * math.pi * torch.rand(STATE_WAVES, generator=generator)
        actions_taken = log.standardised(log.action) @ self.few_actions
        self.history = log.history(torch.cat([log.observation @ self.few, actions_taken], 1))
        self.mean_action = regression(self.rich_state(log.observation), log.standardised(log.action))

    def state(self, observation: Tensor) -> Tensor:
        few = observation @ self.few
        left, right = torch.triu_indices(few.shape[1], few.shape[1])
        quadratic = few[:, left] * few[:, right] / math.sqrt(few.shape[1])
        waves = torch.cos(observation @ self.state_waves + self.phases) * math.sqrt(2 / STATE_WAVES)
        return with_constant(torch.cat([3 * observation @ self.linear, quadratic, 3 * waves], 1))

    def rich_state(self, observation: Tensor) -> Tensor:
        """For regressions on the state, which bear more features than a value function does."""
        return torch.cat([self.state(observation), self.behaviour.features(observation)], 1)

    def usual_action(self, observation: Tensor) -> Tensor:
        return self.rich_state(observation) @ self.mean_action

    def action(self, observation: Tensor, action: Tensor, usual: Tensor) -> Tensor:
        """Zero for the logged controller's usual action, so that they cannot stand in for features of the state."""

        def waves(of: Tensor) -> Tensor:
            return torch.cos(torch.cat([observation, of], 1) @ self.action_waves + self.phases[:ACTION_WAVES])

        action, few = self.log.standardised(action), observation @ self.few
        change = action - usual
        second_order = torch.cat([products(change @ self.few_actions, few), change[:, : self.log.continuous] ** 2], 1)
        curved = (waves(action) - waves(usual)) * math.sqrt(2 / ACTION_WAVES)
        return torch.cat([3 * change, second_order / math.sqrt(few.shape[1]), curved], 1)

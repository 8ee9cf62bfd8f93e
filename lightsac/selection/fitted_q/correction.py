"""A doubly robust correction of a fitted Q function, by least-squares temporal differences (LSTD).

The corrected value is the fitted one plus a weighted sum of the TD errors. The weights stand for how often the
policy would meet each logged row. They give the estimate's error, and show how far the policy leaves the data.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lightsac.selection.fitted_q.control_variates import ControlVariates
from lightsac.selection.fitted_q.features import Features, regression
from lightsac.selection.fitted_q.fqe import Fit
from lightsac.selection.fitted_q.transitions import PolicyActions

RIDGE = 10.0
MEMORY_STEPS = 30


class Corrected(NamedTuple):
    value: float
    weights: Tensor  # of the rows
    influence: Tensor  # each row's part in the value's error
    shrinkage: Tensor  # each feature's part in it, where the ridge penalty decides and not the data


class Correction:
    def __init__(self, features: Features, gamma: float, caution: float) -> None:
        log = features.log
        self.log, self.features, self.discount = log, features, gamma * ~log.terminated[:, None]
        self.usual, self.usual_next = map(features.usual_action, (log.observation, log.next_observation))
        # Slow means of the observations stand in for what they hide, such as the heat stored in a wall.
        few = log.observation @ features.few
        memory = log.running_mean(few, MEMORY_STEPS)
        state = torch.cat([features.state(log.observation), 3 * memory], 1)
        next_state = torch.cat([features.state(log.next_observation), 3 * memory.lerp(few, 1 / MEMORY_STEPS)], 1)
        action = features.action(log.observation, log.action, self.usual)
        past = torch.cat([state, features.history], 1)
        self.control_variates = ControlVariates(features, state, past, caution)
        # A controller with memory reacts to what the observation hides. Only the part of its action that the past
        # does not explain shows what an action causes, so that part is the instrument.
        noise = action - past @ regression(past, action)
        self.instruments = self.control_variates.removed_from(torch.cat([state, noise], 1)).double()
        self.state_change = (state - self.discount * next_state).double()
        self.state_moments = self.instruments.T @ self.state_change
        self.action, self.start = action, state[log.start].mean(0)

    def of_log(self, fit: Fit) -> Corrected:
        size = len(self.start)
        found = self._solve(fit, self.state_moments[:size], self.state_change, self.start)
        return found._replace(shrinkage=torch.cat([found.shrinkage, torch.zeros(self.action.shape[1])]))

    def of_policy(self, fit: Fit, policy: PolicyActions) -> Corrected:
        rows = self.log.start
        later = self.features.action(self.log.next_observation, policy.next, self.usual_next)
        change = (self.action - self.discount * later).double()
        start = self.features.action(self.log.observation[rows], policy.now[rows], self.usual[rows]).mean(0)
        moments = torch.cat([self.state_moments, self.instruments.T @ change], 1)
        return self._solve(fit, moments, torch.cat([self.state_change, change], 1), torch.cat([self.start, start]))

    def _solve(self, fit: Fit, moments: Tensor, change: Tensor, start: Tensor) -> Corrected:
        instruments, td_error = self.instruments[:, : len(start)], fit.td_error.double()
        inverse = torch.linalg.inv(moments + RIDGE * torch.eye(len(start)))
        dual = start.double() @ inverse
        weights = instruments @ dual
        left = self.control_variates.removed_from((td_error - change @ (inverse @ (td_error @ instruments))).float())
        shrinkage = RIDGE**0.5 * left.square().mean().sqrt() * dual
        return Corrected(fit.value + (weights @ td_error).item(), weights.float(), weights * left, shrinkage)

"""A model of the logged controller, and what it says about the actions that the log supports."""

import torch
from torch import Generator, Tensor

from lightsac.selection.fitted_q.network import Networks, batches
from lightsac.selection.fitted_q.transitions import Transitions

UPDATES = 600


class Behaviour:
    """A Gaussian for the continuous part of the action, and a softmax for each branch."""

    def __init__(self, log: Transitions, generator: Generator) -> None:
        self.log = log
        self.network = Networks(1, log.observation.shape[1], log.action.shape[1] + log.continuous, generator)
        for rows in batches(self.network, len(log), UPDATES, generator):
            (-self._log_likelihood(log.observation[rows], log.action[rows]).mean()).backward()
        self.network.requires_grad_(False)
        self.threshold = self._log_likelihood(log.observation, log.action).quantile(0.01) - 1

    def unsupported_share(self, action: Tensor) -> float:
        """An action is unsupported if it is e times less likely than all but 1% of the logged actions."""
        return (self._log_likelihood(self.log.observation, action) < self.threshold).float().mean().item()

    def features(self, observation: Tensor) -> Tensor:
        """Features in which the mean action is close to linear."""
        mean, _, *logits = self._outputs(observation)
        return torch.cat([self.network.last_hidden(observation[None])[0], mean, *(x.softmax(1) for x in logits)], 1)

    def _outputs(self, observation: Tensor) -> list[Tensor]:
        return self.network(observation[None])[0].split([self.log.continuous] * 2 + [*self.log.branches], 1)

    def _log_likelihood(self, observation: Tensor, action: Tensor) -> Tensor:
        """Up to a constant."""
        size = self.log.continuous
        mean, log_std, *logits = self._outputs(observation)
        # Without a floor, a controller without noise would make every deviation, however small, unsupported.
        std = torch.nn.functional.softplus(log_std) + 0.03 / self.log.action_scale[1][:size]
        gaussian = -((self.log.standardised(action)[:, :size] - mean) / std).square() / 2 - std.log()
        choices = torch.cat([gaussian[:, :0], *(x.log_softmax(1) for x in logits)], 1) * action[:, size:]
        return gaussian.sum(1) + choices.sum(1)

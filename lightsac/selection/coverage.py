"""Whether a policy takes actions that the log has nothing to say about."""

import torch

from lightsac.nets.heads import Policy
from lightsac.selection.evidence import Choices, Evidence, at
from lightsac.settings.net import Net

UPDATES = 1_000
ROWS = 10_000


class Coverage:
    """Fits the logged behaviour. An action is unsupported if it is e times less likely than all but 1% of the
    held-out logged actions."""

    def __init__(self, evidence: Evidence) -> None:
        torch.manual_seed(0)
        behaviour = Policy(evidence.data.spec, Net(hidden=(64, 64)), "plain")
        optimizer = torch.optim.Adam(behaviour.parameters(), 3e-3, fused=True)
        training, held_out = (flags.nonzero()[:, 0] for flags in (~evidence.held_out, evidence.held_out))
        for update in range(UPDATES):
            optimizer.param_groups[0]["lr"] = 3e-3 * (1 - update / UPDATES)
            rows = training[torch.randint(len(training), (256,))]
            optimizer.zero_grad()
            (-behaviour(at(evidence.observation, rows)).log_prob(evidence.action[rows]).mean()).backward()
            torch.nn.utils.clip_grad_norm_(behaviour.parameters(), 10)
            optimizer.step()
        self.rows = held_out[torch.randperm(len(held_out))[:ROWS]]
        self.behaviour = behaviour.requires_grad_(False)(at(evidence.observation, self.rows))
        # A deterministic controller would otherwise make every deviation, however small, unsupported.
        self.behaviour.log_std = self.behaviour.log_std.clamp(min=-3)
        self.threshold = self.behaviour.log_prob(evidence.action[self.rows]).quantile(0.01) - 1

    def unsupported_share(self, choices: Choices) -> float:
        return (self.behaviour.log_prob(choices.now[self.rows]) < self.threshold).float().mean().item()

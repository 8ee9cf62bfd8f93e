"""The entropy temperatures: one for the continuous part of an action, and one per branch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightsac.core.batch import Batch, Metrics
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.settings.options import Options


class Temperature(nn.Module):
    """SAC's α, from `EntropySettings`. `bonus` weighs the entropy, and `loss` tunes the weight."""

    def __init__(self, spec: Spec, settings: Options) -> None:
        super().__init__()
        if not spec.branches and settings.changed("discrete_entropy_scale"):
            raise UserError("algo.discrete_entropy_scale has no effect without discrete actions. Leave it out.")
        if not spec.continuous and settings.changed("target_entropy_scale"):
            raise UserError("algo.target_entropy_scale is for continuous actions. Use algo.discrete_entropy_scale.")
        values = dict(settings)
        self.names = ["alpha"] if spec.continuous else []
        self.names += [f"alpha_branch_{i}" for i in range(len(spec.branches))]
        self.branches, self.learned = list(spec.branches), values["learn_alpha"]
        self.continuous_target = -values["target_entropy_scale"] * spec.continuous
        self.discrete_scale = values["discrete_entropy_scale"]
        self.linear = values.get("alpha_loss") == "linear"
        self.first_log_alpha = math.log(values["alpha"])
        initial = torch.full((1, 1, len(self.names)), self.first_log_alpha)
        self.log_alpha = nn.Parameter(initial, requires_grad=self.learned)

    def start_at(self, alpha: float) -> None:
        self.first_log_alpha = math.log(alpha)
        self.log_alpha.data.fill_(self.first_log_alpha)

    def bonus(self, log_prob: Tensor) -> Tensor:
        """The entropy term of a value: [..., part] -> [..., 1]."""
        bonus = -self._per_run(self.log_alpha.detach().exp(), log_prob) * log_prob
        return bonus if len(self.names) == 1 else bonus.sum(-1, keepdim=True)

    def loss(self, batch: Batch, log_prob: Tensor) -> Metrics:
        """α rises while the entropy is below its target (arXiv:1812.05905, eq. 18)."""
        shortfall = log_prob + self._target(batch.observation.legal, log_prob)
        alphas = self.log_alpha.detach().exp()[:, 0].unbind(-1)
        weight = self._per_run(self.log_alpha.exp() if self.linear else self.log_alpha, log_prob)
        return {
            "loss": -batch.mean((weight * shortfall).sum(-1)),
            **dict(zip(self.names, alphas, strict=True)),
        }

    def _per_run(self, x: Tensor, log_prob: Tensor) -> Tensor:
        return x.view(-1, *[1] * (log_prob.dim() - 2), len(self.names))

    def _target(self, legal: Tensor | None, log_prob: Tensor) -> Tensor | float:
        """A branch's target counts only its legal choices, so that it can always be reached."""
        if not self.branches:
            return self.continuous_target
        if legal is None:
            legal = log_prob.new_ones(len(log_prob), *[1] * (log_prob.dim() - 2), sum(self.branches))
        choices = torch.stack([flags.sum(-1) for flags in legal.split(self.branches, -1)], -1)
        targets = self.discrete_scale * choices.clamp(min=1).log() / len(self.branches)
        return F.pad(targets, (len(self.names) - len(self.branches), 0), value=self.continuous_target)

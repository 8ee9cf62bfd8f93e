"""A critic that learns the distribution of the return over evenly spaced atoms (arXiv:1707.06887)."""

import torch
from torch import Tensor

from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.heads import Critic
from lightsac.settings.net import Net


class CategoricalCritic(Critic):
    """Called like any critic, it gives Q. Train it on the cross-entropy of `log_probs` with a `project`ed target."""

    def __init__(
        self, spec: Spec, net: Net, members: int = 2, atoms: int = 101, low: float = -5.0, high: float = 5.0
    ) -> None:
        if spec.branches or atoms < 2 or low >= high:
            raise UserError("A categorical critic needs continuous actions, two atoms or more, and low below high.")
        super().__init__(spec, net, members, atoms)
        self.low, self.high = low, high

    def forward(self, observation: Observation, action: Tensor) -> Tensor:
        return self.mean(self.log_probs(observation, action).exp())

    def log_probs(self, observation: Observation, action: Tensor) -> Tensor:
        """[critic, ..., atom]"""
        return super().forward(observation, action).log_softmax(-1)

    def mean(self, probs: Tensor) -> Tensor:
        """[..., atom] -> [..., 1]"""
        return (probs * self.atoms(probs)).sum(-1, keepdim=True)

    def lowest(self, probs: Tensor) -> Tensor:
        """In each row, the whole distribution of the critic whose Q is lowest: [critic, ..., atom] -> [..., atom]."""
        return probs.take_along_dim(self.mean(probs).argmin(0, keepdim=True), 0)[0]

    def project(self, probs: Tensor, shift: Tensor, discount: Tensor) -> Tensor:
        """The distribution of `shift + discount * Z`, with each atom's mass split between its two new neighbours."""
        moved = (shift + discount * self.atoms(probs)).clamp(self.low, self.high)
        place = (moved - self.low) * ((self.streams - 1) / (self.high - self.low))
        # All pairs, since scattering adds up in another order each time on a GPU, and a resumed run would differ.
        distance = place[..., None, :] - torch.arange(self.streams, device=probs.device)[:, None]
        return (probs[..., None, :] * (1 - distance.abs()).clamp(min=0)).sum(-1)

    def atoms(self, like: Tensor) -> Tensor:
        return torch.linspace(self.low, self.high, self.streams, dtype=like.dtype, device=like.device)

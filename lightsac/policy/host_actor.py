"""The stock policy's exploring action for a few rows, in NumPy, which starts small operations several times faster.

It reads the live weights, and steps aside for any policy that is not exactly the stock one, or one of lightsac's with
the method `logits_on_host(output, legal)`, which does in NumPy what its `forward` does after the MLP.
"""

from operator import itemgetter
from typing import Any

import numpy as np
import torch

from lightsac.core.batch import Observation
from lightsac.nets.distribution import ILLEGAL
from lightsac.nets.ensemble import Ensemble, has_hooks
from lightsac.nets.heads import Policy
from lightsac.nets.layers import Affine
from lightsac.policy.actor import Actor

MOST_ROWS = 64
STATISTICS = itemgetter("shift", "scale", "low", "high")
ACTIVATIONS: dict[Any, Any] = {torch.relu: lambda x: np.maximum(x, 0), torch.tanh: np.tanh}


class HostActor:
    weights: list[np.ndarray]
    shift: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __init__(self, actor: Actor) -> None:
        policy: Any = actor.policy
        self.policy, self.normaliser, self.spec = policy, actor.normaliser, actor.spec
        self.has_own_head = "logits_on_host" in vars(type(policy))
        has_stock_head = type(policy) is Policy and policy.form in ("squashed", "plain") and policy.rescaling is None
        self.is_stock = (
            (self.has_own_head or (has_stock_head and policy.net.log_std in ("clamp", "shared")))
            and type(policy.mlp) is Ensemble
            and policy.mlp.activation in ACTIVATIONS
            and not (policy.mlp.norms or policy.mlp.dropout)
            and not actor.state_size
            and policy.encoder.body is None
        )
        self.modules = [(module, type(module)) for module in policy.modules()]
        self.is_stock &= all(
            kind.__module__.startswith(("lightsac.", "torch.nn.modules.c")) for _, kind in self.modules
        )
        self.layers = list(policy.mlp.layers) if self.is_stock else []
        self.is_stock &= all(type(layer) is Affine and layer.bias is not None for layer in self.layers)
        self.addresses: list[int] = []

    def applies(self, observation: Observation) -> bool:
        if not self.is_stock or not isinstance(observation.vector, np.ndarray) or len(observation.vector) > MOST_ROWS:
            return False
        if any(type(module) is not kind or has_hooks(module) for module, kind in self.modules):
            return False
        tensors = [x for layer in self.layers for x in layer._parameters.values()]
        tensors += [x for x in self.policy._parameters.values() if x is not None]  # a spread that all states share
        tensors += STATISTICS(self.normaliser._buffers)
        addresses = [x.data_ptr() for x in tensors]
        if addresses != self.addresses:
            if not all(x.is_cpu and x.dtype == torch.float32 for x in tensors):
                return False
            *self.weights, self.shift, self.scale, self.low, self.high = (x.detach().numpy() for x in tensors)
            self.addresses = addresses
        return True

    def __call__(self, vector: np.ndarray, legal: np.ndarray | None, noise: np.ndarray) -> np.ndarray:
        """All are [run, row, any]."""
        policy, size, x = self.policy, self.spec.continuous, vector
        if self.normaliser.enabled:
            x, clip = (x - self.shift) * self.scale, self.normaliser.clip
            if clip == "range":
                x = np.minimum(np.maximum(x, self.low), self.high)
            elif clip is not None:
                x = np.minimum(np.maximum(x, -clip), clip)
        activation = ACTIVATIONS[policy.mlp.activation]
        for index in range(0, 2 * len(self.layers), 2):
            x = (activation(x) if index else x) @ self.weights[index] + self.weights[index + 1]
        if self.has_own_head:
            return np.concatenate(self._choices(policy.logits_on_host(x, legal), legal, noise), -1)
        low, high = policy.net.log_std_range
        if policy.sizes[1] == size:
            log_std = x[..., size : 2 * size] / (2 if policy.form == "plain" else 1)
        else:
            log_std = self.weights[-1]
        action = x[..., :size] + np.exp(np.minimum(np.maximum(log_std, low), high)) * noise[..., :size]
        if policy.form == "squashed":
            action = np.tanh(action)
        if not self.spec.branches:
            return action
        return np.concatenate([action, *self._choices(x[..., size + policy.sizes[1] :], legal, noise[..., size:])], -1)

    def _choices(self, logits: np.ndarray, legal: np.ndarray | None, noise: np.ndarray) -> list[np.ndarray]:
        scores = (logits if legal is None else np.where(legal, logits, ILLEGAL)) + noise
        blocks, start = [], 0
        for choices in self.spec.branches:
            best = scores[..., start : start + choices].argmax(-1)
            blocks.append((best[..., None] == np.arange(choices)).astype(np.float32))
            start += choices
        return blocks

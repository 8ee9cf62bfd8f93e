"""Policy, Q and V networks."""

import copy
import math
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from lightsac.core.batch import Observation
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.distribution import LOG_EXPLORATION_STD, ActionDistribution
from lightsac.nets.encoders import Encoder
from lightsac.nets.ensemble import body
from lightsac.settings.net import Net

Form = Literal["squashed", "plain", "bounded", "deterministic"]
EDGE = 0.999  # of a rescaled action, whose atanh must keep a moderate slope


class Policy(nn.Module):
    """The stock policy. Its `form` is one of these:

    squashed: the tanh of a Gaussian (SAC). plain: a Gaussian (PPO). bounded: a Gaussian around the tanh of the mean,
    with one learned spread for all states (IQL). deterministic: the tanh of the mean (BC, TD3+BC).

    One that took over from a policy with other action bounds has `rescaling`, a learned gain and offset of that tanh.
    """

    rescaling: nn.Parameter | None

    def __init__(self, spec: Spec, net: Net, form: Form = "squashed") -> None:
        super().__init__()
        self.form, self.net = form, net
        has_spread = form in ("squashed", "plain")
        is_shared = net.log_std == "shared"
        is_usual = net.log_std == "clamp" or (is_shared and form == "plain")  # PPO's, whatever the actions are
        if not (has_spread and spec.continuous) and (net.changed("log_std_range") or not is_usual):
            raise UserError("net.log_std and net.log_std_range have no effect on this policy. Leave them out.")
        self.sizes = [spec.continuous, spec.continuous if has_spread and not is_shared else 0, *spec.branches]
        self.encoder = Encoder(spec, net, acts=True)
        gain = net.policy_output_gain or (0.01 if form == "plain" else None)
        self.mlp = body(1, self.encoder.width, sum(self.sizes), net, acts=True, output_gain=gain)
        if form == "bounded" or (is_shared and spec.continuous):
            self.spread = nn.Parameter(torch.zeros(1, 1, spec.continuous))
        elif net.log_std == "affine":
            self.spread = nn.Parameter(torch.tensor([[[1.0, -1.0]]]))  # a scale and an offset
        self.register_parameter("rescaling", None)

    def forward(self, observation: Observation) -> ActionDistribution:
        return self.given(self.encoder(observation), observation.legal)

    def given(self, features: Tensor, legal: Tensor | None) -> ActionDistribution:
        mean, spread, *logits = self.mlp(features).squeeze(0).split_with_sizes(self.sizes, -1)
        if self.rescaling is not None:
            gain, offset = self.rescaling.split(1, 1)
            mean = (gain * mean.tanh() + offset).clamp(-EDGE, EDGE).atanh()
        before_tanh = mean if self.form in ("bounded", "deterministic") else None
        if self.form == "bounded":
            mean, log_std = mean.tanh(), (-5 + 7 * self.spread.sigmoid()).expand_as(mean)
        elif self.form == "deterministic":
            mean, log_std = mean.tanh(), torch.full_like(mean, LOG_EXPLORATION_STD)
        elif self.net.log_std == "shared" and self.sizes[0]:
            log_std = self._bounded(self.spread).expand_as(mean)
        else:
            log_std = self._bounded(spread / 2 if self.form == "plain" else spread)  # plain gives the log-variance
        return ActionDistribution(mean, log_std, logits, legal, self.form == "squashed", before_tanh)

    def with_own_spread(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """The weights of a policy of another form, made to fit this one. They give the same greedy action, and the
        spread with which a deterministic policy explores."""
        low, high = self.net.log_std_range
        log_std = min(max(LOG_EXPLORATION_STD, low + 0.01), high - 0.01)
        weights = {name: x for name, x in weights.items() if name != "spread"}
        if self.form == "bounded":
            weights["spread"] = torch.full_like(self.spread, (log_std + 5) / 7).logit()
        elif self.net.log_std == "shared":
            weights["spread"] = torch.full_like(self.spread, log_std)
        elif self.net.log_std == "affine":
            weights["spread"], log_std = self.spread, log_std + 1
        elif self.net.log_std == "tanh":
            log_std = math.atanh(2 * (log_std - low) / (high - low) - 1)
        means, spreads, *branches = self.sizes
        layer = "mlp.output" if self.net.trunk else f"mlp.layers.{len(self.net.layers(acts=True))}"
        for name, value in [(f"{layer}.weight", 0.0), (f"{layer}.bias", log_std)]:
            old = weights[name]
            spread = old.new_full((*old.shape[:-1], spreads), value)
            weights[name] = torch.cat([old[..., :means], spread, old[..., old.shape[-1] - sum(branches) :]], -1)
        return weights

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:  # type: ignore[override]
        """Only the weights say whether there is a `rescaling`."""
        if f"{prefix}rescaling" in state and self.rescaling is None:
            like = next(self.mlp.parameters())
            self.rescaling = nn.Parameter(like.new_empty(state[f"{prefix}rescaling"].shape), like.requires_grad)
        super()._load_from_state_dict(state, prefix, *args)

    def _bounded(self, log_std: Tensor) -> Tensor:
        low, high = self.net.log_std_range
        if self.net.log_std == "tanh":
            return low + (high - low) * (1 + log_std.tanh()) / 2
        if self.net.log_std == "affine":
            log_std = log_std * self.spread[..., :1] + self.spread[..., 1:]
        return log_std.clamp(low, high)


class Critic(nn.Module):
    """An ensemble of Q networks. Each reads the continuous part of an action, and has `streams` outputs for each
    choice: one for each reward stream, or the quantiles or logits of a distributional critic."""

    def __init__(self, spec: Spec, net: Net, members: int = 2, streams: int = 1) -> None:
        super().__init__()
        self.continuous, self.branches, self.streams = spec.continuous, list(spec.branches), streams
        self.encoder = Encoder(spec, net)
        outputs = streams * max(sum(spec.branches), 1)
        self.mlp = body(members, self.encoder.width + spec.continuous, outputs, net, acts=False)

    def forward(self, observation: Observation, action: Tensor) -> Tensor:
        """[critic, ..., stream]. An `action` with a leading critic axis gives each critic its own."""
        return self.given(self.encoder(observation), action)

    def given(self, features: Tensor, action: Tensor) -> Tensor:
        separately = action.dim() > features.dim()
        features = features.expand(*action.shape[:-1], -1) if separately else features
        if not self.branches:
            return self.mlp(torch.cat([features, action], -1), separately)
        continuous, chosen = action.split([self.continuous, sum(self.branches)], -1)
        table = self.mlp(torch.cat([features, continuous], -1), separately).unflatten(-1, (self.streams, -1))
        return (table * chosen.unsqueeze(-2)).sum(-1) / len(self.branches)


class Value(nn.Module):
    """A V network."""

    def __init__(self, spec: Spec, net: Net, streams: int = 1) -> None:
        super().__init__()
        self.encoder = Encoder(spec, net)
        self.mlp = body(1, self.encoder.width, streams, net, acts=False)

    def forward(self, observation: Observation) -> Tensor:
        """[..., stream]"""
        return self.mlp(self.encoder(observation)).squeeze(0)


Network = TypeVar("Network", bound=nn.Module)


def target_of(network: Network) -> Network:
    """A frozen copy."""
    # What a hook such as the older weight_norm has computed cannot be copied with its history.
    attributes = (x for module in network.modules() for x in vars(module).values())
    computed = {id(x): x.detach().clone() for x in attributes if isinstance(x, Tensor) and not x.is_leaf}
    return copy.deepcopy(network, computed).requires_grad_(False)

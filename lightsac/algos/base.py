"""The Lightning glue under every algorithm. A subclass builds its networks and writes `update`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from lightning import LightningModule
from torch import Tensor, nn

from lightsac.algos import support
from lightsac.algos.descent import Descent
from lightsac.core import checkpoint as checkpoints
from lightsac.core import randomness
from lightsac.core.batch import Batch, Metrics, each
from lightsac.core.learner import Sampling
from lightsac.core.spec import Spec
from lightsac.nets.actor import Actor
from lightsac.nets.heads import Policy
from lightsac.nets.layers import one_run, stack_runs
from lightsac.nets.normaliser import Normaliser
from lightsac.nets.temperature import Temperature
from lightsac.rewards.streams import RewardStreams
from lightsac.settings.algo import CommonSettings
from lightsac.settings.options import parse


class Algorithm(LightningModule):
    Settings: ClassVar[type[CommonSettings]] = CommonSettings
    supports: ClassVar[frozenset[str]] = frozenset({"online", "offline"})
    needs_data: ClassVar[bool] = False  # it acts only after, or beside, training on a log
    _counted: bool
    policy: Policy  # the network that acts, is evaluated and is exported

    def __init__(self, spec: Spec | dict[str, Any], **settings: Any) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.spec = spec if isinstance(spec, Spec) else Spec.from_dict(spec)
        self.settings: Any = parse(self.Settings, settings, "algo")
        self.features: set[str] = set()
        self.require(*self._features_in_use())
        self.normaliser = Normaliser(self.spec.vector_size, self.settings.normalize_observations)
        shift = getattr(self.settings, "reward_shift", 0.0)
        self.rewards = RewardStreams(
            self.spec, self.settings.net, self.settings.rewards, self.settings.reward_factor, shift
        )
        self.runs, self.updates, self.progress = 1, 0, 0.0
        self.inherited_updates = 0  # made by the run that this one was initialised from
        self.generators: list[torch.Generator] = []
        self.last_metrics: Metrics = {}
        self.last_td_error: Tensor | None = None
        self._compiled: dict[Any, Any] | None = None
        self._pairs: dict[nn.Module, Any] = {}
        self.build()

    # What an algorithm writes

    def build(self) -> None:
        """Create the networks as attributes. Each one with trainable weights gets its own optimiser."""
        raise NotImplementedError

    def update(self, batch: Batch) -> Metrics:
        raise NotImplementedError

    def backup(self, batch: Batch) -> Tensor | None:
        """The regression target of `self.critic`, if there is one. Held-out scores and Ape-X use it."""
        return None

    @property
    def sampling(self) -> Sampling:
        settings, streams = self.settings, self.settings.rewards.streams()
        return Sampling(
            batch_size=settings.batch_size,
            net=settings.net,
            gammas=tuple(settings.gamma if s.gamma is None else s.gamma for s in streams.values()),
            ignore_done=tuple(s.ignore_done for s in streams.values()),
            n_steps=(getattr(settings, "n_step", 1),),
            steps_per_update=getattr(settings, "steps_per_update", 1.0),
            experience=bool(self.rewards.learned),
            demonstrations="gail" in streams,
        )

    # What an algorithm calls

    def descend(self, network: nn.Module, loss: Callable[..., Metrics], batch: Batch, *given: Any) -> Metrics:
        """One optimiser step of `network` on `loss(batch, *given)["loss"]`. Returns the loss's entries as
        "network/name"; those of shape [run] are logged."""
        if (descent := self._descents.get(network)) is None:
            return {}  # it has nothing to learn, as with a fixed temperature
        if batch.mask is not None:
            batch = batch.first(self.settings.net.span(acts=isinstance(network, Policy | Temperature))[1])
        metrics = self._evaluate(loss, batch, given)
        descent.set_gradients(metrics["loss"], self.trainer, self.settings.max_grad_norm)
        if self.settings.lr_decay == "linear":
            descent.decay(self.progress)
        if self._counted:
            self.trainer.precision_plugin.optimizer_step(descent.optimizer, self, lambda: None)
        else:  # Lightning counts the steps of its wrapped optimisers, so exactly one per update goes through it
            self._wrapped[network].step()
            self.__dict__["_counted"] = True
        torch.clear_autocast_cache()
        return {f"{descent.name}/{key}": value.detach() for key, value in metrics.items()}

    def track(self, target: nn.Module, source: nn.Module, every: int = 1) -> None:
        """Polyak averaging, on every `target_interval`-th call of one made once in `every` updates."""
        if (self.updates // every + 1) % self.settings.target_interval:
            return
        if target not in self._pairs:
            self._pairs[target] = [[*m.parameters()] for m in (target, source)] + [
                [*m.buffers()] for m in (target, source)
            ]
        weights, source_weights, buffers, source_buffers = self._pairs[target]
        with torch.no_grad():
            torch._foreach_lerp_(weights, source_weights, self.settings.tau)
            for buffer, source_buffer in zip(buffers, source_buffers, strict=True):
                buffer.copy_(source_buffer)

    # What DataModules call

    @property
    def actor(self) -> Actor:
        return Actor(self.spec, self.settings.net, self.normaliser, self.policy)

    def require(self, *features: str) -> None:
        self.features.update(features)
        support.check(type(self).__name__, self.supports, self.features)

    def prepare(self, batch: Batch) -> Batch:
        if self.dtype == torch.float64:
            batch = each(lambda x: x.double() if x.is_floating_point() else x, batch)
        if not self.normaliser.enabled:
            return batch
        inner = {
            name: self.prepare(b) for name in ("second", "experience", "demonstrations") if (b := getattr(batch, name))
        }
        observation, next_observation = (
            self.normaliser(batch.observation),
            self.normaliser(batch.next_observation),
        )
        return batch._replace(observation=observation, next_observation=next_observation, **inner)  # type: ignore[arg-type]

    def reward_streams(self, reward: Tensor, steps: Callable[[], Batch]) -> Tensor:
        return self.rewards.of(reward, lambda: self.prepare(steps()), trained=self.updates > 0)

    @torch.no_grad()
    def td_error(self, batch: Batch) -> Tensor | None:
        if (target := self.backup(batch)) is None:
            return None
        return (self.get_submodule("critic")(batch.observation, batch.action) - target).abs().mean((0, -1))

    # Several seeds, and compilation

    @classmethod
    def stack(cls, models: Sequence[Self]) -> Self:
        """One model that trains all of `models` at once. The first is used up."""
        first = models[0]
        first.require("seeds")
        states = [model.state_dict() for model in models]
        for name, tensor in [*first.named_parameters(), *first.named_buffers()]:
            tensor.data = stack_runs([state[name] for state in states])
        first.runs = len(models)
        return first

    def compile_losses(self) -> None:
        self.require("compile")
        self._compiled = {}

    def weights_of(self, run: int) -> dict[str, Any]:
        """A checkpoint of one seed's weights alone."""
        weights = {name: one_run(x, run, self.runs).to("cpu", copy=True) for name, x in self.state_dict().items()}
        checkpoint: dict[str, Any] = {"state_dict": weights}
        self.on_save_checkpoint(checkpoint)
        checkpoint["lightsac"]["runs"] = 1
        return checkpoint

    # Lightning's hooks

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        networks = {name: m for name, m in self.named_children() if m is not self.rewards} | dict(self.rewards.learned)
        self._descents = {
            network: Descent(name, network, self.settings.optimizer, self._learning_rate(name, network))
            for name, network in networks.items()
            if any(p.requires_grad for p in network.parameters())
        }
        return [descent.optimizer for descent in self._descents.values()]

    def on_train_start(self) -> None:
        self._wrapped = dict(zip(self._descents, self.trainer.strategy._lightning_optimizers, strict=True))
        self._pairs.clear()

    def training_step(self, batch: Batch | tuple[()], batch_idx: int) -> None:
        if not batch:  # the DataModule only collected
            self.__dict__["last_metrics"] = {}
            return
        self.__dict__["_counted"] = False
        if self._compiled is not None:
            torch.compiler.cudagraph_mark_step_begin()
        with randomness.noise_from(self.generators):
            batch = self.prepare(batch)
            metrics = self.update(batch)
            for model in self.rewards.due(self.updates):
                metrics |= self.descend(model, model.loss, batch.experience, batch.demonstrations)  # type: ignore[arg-type]
        # Past nn.Module's __setattr__, which is slow.
        self.__dict__.update(
            updates=self.updates + 1,
            last_td_error=metrics.get("critic/td_error"),
            last_metrics={name: value for name, value in metrics.items() if value.dim() == 1},
        )
        if self.logger is not None and self.updates % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            self.logger.log_metrics({name: x.mean().item() for name, x in self.last_metrics.items()}, self.updates)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = {
            "spec": self.spec.to_dict(),
            **self.settings.model_dump(mode="json"),
        }
        checkpoint["lightsac"] = checkpoint.get("lightsac", {}) | {
            "format_version": checkpoints.FORMAT_VERSION,
            "policy_form": self.policy.form,
            "runs": self.runs,
            "updates": self.updates,
            "inherited_updates": self.inherited_updates,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.updates = checkpoint["lightsac"]["updates"]
        self.inherited_updates = checkpoint["lightsac"]["inherited_updates"]

    @cached_property
    def streams(self) -> int:
        return len(self.settings.rewards.streams())

    def _evaluate(self, loss: Callable[..., Metrics], batch: Batch, given: tuple[Any, ...]) -> Metrics:
        # Reward models stay eager: GAIL differentiates twice, which torch.compile cannot.
        if self._compiled is None or getattr(loss, "__self__", None) in self.rewards.learned.values():
            return loss(batch, *given)
        if loss not in self._compiled:
            mode = "reduce-overhead" if self.device.type == "cuda" else None
            self._compiled[loss] = torch.compile(loss, fullgraph=True, dynamic=False, mode=mode)
        # CUDA graphs reuse their output buffers.
        return {name: value.clone() for name, value in self._compiled[loss](batch, *given).items()}

    def _learning_rate(self, name: str, network: nn.Module) -> float:
        if name in self.rewards.learned:
            return getattr(self.settings.rewards, name).lr
        role = "policy" if isinstance(network, Policy) else "alpha" if isinstance(network, Temperature) else "critic"
        return getattr(self.settings, f"{role}_lr", None) or self.settings.lr

    def _features_in_use(self) -> list[str]:
        settings = self.settings
        used = {
            "discrete": self.spec.branches,
            "encoder": self.spec.images or settings.net.encoder,
            "memory": settings.net.memory,
            "n_step": getattr(settings, "n_step", 1) > 1,
            "rewards": settings.rewards.curiosity or settings.rewards.gail,
        }
        return [feature for feature, in_use in used.items() if in_use]

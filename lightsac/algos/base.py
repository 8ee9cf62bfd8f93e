"""What every algorithm is built on. A subclass makes its networks in `build`, and writes `update`."""

import inspect
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.algos import open_settings, querying, support
from lightsac.algos.rewards.streams import RewardStreams
from lightsac.algos.sharing import Sharing
from lightsac.algos.tether import Tether
from lightsac.core import checkpoint as checkpoints
from lightsac.core import per_run, randomness, targets
from lightsac.core.arrays import Array
from lightsac.core.batch import Batch, Metrics, Observation, Steps, each
from lightsac.core.errors import UserError
from lightsac.core.learner import Sampling
from lightsac.core.spec import Spec
from lightsac.engine.broadcasts import RowCheck
from lightsac.engine.clock import Question
from lightsac.engine.descent import Trainable
from lightsac.engine.optimizers import optimizer_for
from lightsac.loop.module import NO_END, UpdateModule
from lightsac.nets.batch_norm import BatchNorm, in_mode
from lightsac.nets.heads import Policy, target_of
from lightsac.nets.layers import one_run, stack_runs
from lightsac.nets.pictures import shifted
from lightsac.nets.pretrained import Pretrained
from lightsac.nets.temperature import Temperature
from lightsac.policy import stored
from lightsac.policy.actor import Actor
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.job import Job
from lightsac.settings.options import parse


class Algorithm(UpdateModule):
    """`spec` is a DataModule's. `settings` are the `algo.` keys, with `net` and `rewards` as dicts."""

    Settings: ClassVar[type[AlgorithmSettings]] = AlgorithmSettings
    supports: ClassVar[frozenset[str]] = frozenset({"online", "offline"})
    needs_data: ClassVar[bool] = False  # it acts only after, or beside, training on a log
    bookkeeping = UpdateModule.bookkeeping | {"features", "spec", "_live_policies", "_rows_checked", "_left_open"}
    policy: Any  # the network that acts, is evaluated and is exported

    def __init__(self, spec: Spec | dict[str, Any], compile: bool | Literal["auto"] = "auto", **settings: Any) -> None:
        super().__init__(compile)
        if isinstance(spec, Spec):  # from a program, whose author named these modules, and not from a checkpoint
            targets.allow(settings)
        self.spec = spec if isinstance(spec, Spec) else Spec.from_dict(spec)
        self.settings = parse(self.Settings, settings, "algo")
        self._left_open = list(open_settings.follow_spaces(self))
        self.features = set(self._features_in_use())
        self.require([])
        self.save_hyperparameters(
            self._description(replace(self.spec, names=None, logged_range=None, logged_clusters=None))
        )
        self.normaliser = stored.normaliser_for(self.spec, dict(self.settings))
        shift = getattr(self.settings, "reward_shift", 0.0)
        self.rewards = RewardStreams(
            self.spec, self.settings.net, self.settings.rewards, self.settings.reward_factor, shift
        )
        self._live_policies = querying.LivePolicies()
        self._rows_checked: set[str] = set()
        self._make_networks()

    # What a user calls. With several seeds, `run` says which, counting from 0.

    def act(self, observation: Any, *args: Any, run: int = 0, **kwargs: Any) -> Any:
        """What the `act` of a loaded policy would give, with the weights of this moment."""
        return self._live_policies.of(self, run).act(observation, *args, **kwargs)

    def reset_policy(self) -> None:
        """Call it when an episode starts, if the policy that `act` uses keeps a state."""
        self._live_policies.kept.clear()

    def q(self, observation: Any, action: Any, run: int = 0, as_learned: bool = False) -> Any:
        """The discounted sum of the task's rewards that the critics expect, on average. It includes what the algorithm
        adds in its TD target, such as SAC's entropy bonus. `as_learned` leaves the rewards scaled and shifted."""
        return querying.q_of(self, observation, action, run, as_learned)

    # What an algorithm writes

    def build(self) -> None:
        """Create the networks as attributes. Each one with trainable weights gets its own optimiser."""
        raise NotImplementedError

    def update(self, batch: Batch) -> Metrics:
        raise NotImplementedError

    def backup(self, batch: Batch) -> Tensor | None:
        """The TD target of `self.critic`, if there is one. Held-out scores and Ape-X use it."""
        return None

    def q_value(self, observation: Observation, action: Tensor) -> Tensor:
        """[run, row]: Q of the first reward stream, as it was learned."""
        if not isinstance(critic := getattr(self, "critic", None), nn.Module):
            raise UserError(
                f"{type(self).__name__} has no Q function. An algorithm needs a self.critic(observation, action) for "
                "that, or a method q_value(observation, action)."
            )
        values = critic(observation, action)
        if values.shape[1:-1] != action.shape[:-1]:
            raise UserError(f"{type(self).__name__}'s critic does not give [member, ..., 1]. Write q_value for it.")
        return values.mean(0)[..., 0]

    def in_reward_units(self, q: Tensor) -> Tensor:
        """Undoes what was done to the rewards. An algorithm that scales them itself adds to this."""
        if getattr(self.settings, "return_range", None) and self.rewards.return_spread is None:
            raise UserError(
                "algo.return_range scaled the rewards by a factor that this checkpoint does not hold. Resume its run "
                "once, which stores it, or pass as_learned=True for Q of the scaled rewards."
            )
        return self.rewards.unscaled(q, self.sampling.gammas[0], self.sampling.n_steps[0])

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

    def observe(self, steps: Steps) -> None:
        """Sees each step that is collected. Environment `i` belongs to run `i % runs`."""
        is_tethered = self.tether is not None and self.clock.updates < self.tether.updates
        if self.normaliser.enabled and not is_tethered:  # new statistics would change the actions too
            vectors = torch.as_tensor(steps.observation.vector)
            self.normaliser.update(vectors.unflatten(0, (-1, self.runs)).transpose(0, 1))

    def noise_duration(self, rng: np.random.Generator) -> int:
        """For how many environment steps one draw of exploration noise is held."""
        return 1

    def learning_rate(self, name: str, network: nn.Module | nn.Parameter) -> float:
        if name in self.rewards.learned:
            return getattr(self.settings.rewards, name).lr
        acts = name == "policy" or isinstance(network, Policy)
        role = "policy" if acts else "alpha" if isinstance(network, Temperature) else "critic"
        return getattr(self.settings, f"{role}_lr", None) or self.settings.lr

    # What an algorithm calls

    def descend(self, network: Trainable, loss: Callable[..., Any], batch: Batch, *given: Any) -> Metrics:
        """One optimiser step of `network` on `loss(batch, *given)["loss"]`. Returns the loss's entries as
        "network/name"; numbers, and tensors of shape [run], are logged."""
        if isinstance(network, Temperature) and not network.log_alpha.requires_grad:
            return {}
        if batch.mask is not None:
            acts = network is self.policy or isinstance(network, Policy | Temperature)
            batch = batch.first(self.settings.net.span(acts)[1])
        step = self._sharing.step_of(network) if self._sharing else nullcontext(network)
        with self._checking_rows(f"{type(network).__name__} {getattr(loss, '__qualname__', '')}", batch), step as parts:
            return self.descent.descend(parts, lambda: loss(batch, *given))

    def track(
        self,
        target: nn.Module,
        source: nn.Module,
        every: int = 1,
        buffers: Literal["copy", "average", "leave"] = "copy",
    ) -> None:
        """Polyak averaging, on every `target_interval`-th call of one made once in `every` updates."""
        interval = self.settings.target_interval
        if interval == 1 or any(self.clock.ask(Question("every", interval * every, k + 1)) for k in range(every)):
            shared = set(map(id, self._sharing.encoder.tensors())) if self._sharing else set()
            self.descent.track(target, source, self.settings.tau, buffers, shared)

    def every(self, updates: int, first: bool = False) -> bool:
        """True on the last of every so many updates, or on the `first` of them."""
        return updates == 1 or self.clock.ask(Question("every", updates, int(not first)))

    def before(self, updates: int) -> bool:
        """True for the first so many updates, counting those of the run that this one started from."""
        return self.clock.ask(Question("before", updates))

    @property
    def progress(self) -> Tensor:
        """From 0 at the start of the run to 1 at its end."""
        if not self.clock.has_end:
            raise UserError(f"A schedule of {type(self).__name__} {NO_END}")
        return self.clock.progress.to(self.normaliser.shift.dtype)

    @cached_property
    def streams(self) -> int:
        return len(self.settings.rewards.streams())

    # What DataModules call

    @property
    def actor(self) -> Actor:
        if not isinstance(getattr(self, "policy", None), nn.Module):
            raise UserError(f"{type(self).__name__}.build() must set self.policy to the module that acts.")
        return Actor(self.spec, self.settings.net, self.normaliser, self.policy)

    def actor_of(self, run: int) -> Actor:
        """A copy of one seed's actor, on the CPU and in float32, as `load_policy` gives it."""
        with torch.inference_mode(False):
            normaliser, policy = target_of(self.normaliser), target_of(self.policy)
            for module in (normaliser, policy):
                for tensor in [*module.parameters(), *module.buffers()]:
                    tensor.data = one_run(tensor.data, run, self.runs)
            return Actor(self.spec, self.settings.net, normaliser.float().cpu(), policy.float().cpu()).eval()

    def require(self, features: Collection[str]) -> None:
        support.check(type(self).__name__, self.supports, self.features | set(features))
        if self.compile_mode is True and self.settings.net.memory:
            raise UserError(
                "Cannot combine memory (net=gru, net=lstm) with compile=true. The unrolled recurrence takes minutes to "
                "compile and gains nothing."
            )

    def follow_the_job(self, given: Job) -> None:
        open_settings.follow_job(self, given, has_new_weights=self._weight_edits() == self._first_edits)

    def observe_log(self, vectors: Iterable[Tensor]) -> None:
        self.normaliser.measure(vectors)

    def observe_rewards(self, rewards: Array) -> None:
        """Before they are learned from. Entry `i` belongs to run `i % runs`."""
        if self.settings.has_auto_scale:
            self.rewards.unit.observe(torch.as_tensor(rewards).reshape(-1, self.runs), self.device)

    def observe_returns(self, returns: np.ndarray | None) -> None:
        """Of the log's whole episodes, if the run has a log."""
        if getattr(self.settings, "return_range", None) is None:
            return
        if returns is None or not np.ptp(returns):
            raise UserError(
                "algo.return_range needs a log whose episodes have different returns. Set algo.return_range=null, and "
                "algo.reward_scale to the factor that you want."
            )
        self._scale_rewards_to(float(np.ptp(returns)))

    def prepare(self, batch: Batch) -> Batch:
        if self.normaliser.shift.dtype == torch.float64:
            batch = each(lambda x: x.double() if x.is_floating_point() else x, batch)
        if not self.normaliser.enabled:
            return batch
        inner = {
            name: self.prepare(b) for name in ("second", "experience", "demonstrations") if (b := getattr(batch, name))
        }
        observation, next_observation = self.normaliser(batch.observation), self.normaliser(batch.next_observation)
        return batch._replace(observation=observation, next_observation=next_observation, **inner)  # type: ignore[arg-type]

    def reward_streams(self, reward: Tensor, steps: Callable[[], Batch]) -> Tensor:
        return self.rewards.of(reward, lambda: self.prepare(steps()), trained=self.clock.updates > 0)

    @torch.no_grad()
    def td_error(self, batch: Batch) -> Tensor | None:
        # Scoring must leave batch statistics alone.
        with in_mode(self, training=False), per_run.lined_up_by(self.run_axes):
            if (target := self.backup(batch)) is None:
                return None
            return (self.get_submodule("critic")(batch.observation, batch.action) - target).abs().mean((0, -1))

    # Several seeds

    @classmethod
    def stack(cls, models: Sequence[Self]) -> Self:
        """One model that trains all of `models` at once. The first is used up."""
        first = models[0]
        first.features.add("seeds")
        first.require([])
        for name, module in first.named_modules():
            if type(module).__module__.startswith("torch.") and [*module.parameters(recurse=False)]:
                raise UserError(f"{name} is a plain PyTorch layer, which holds one seed. Use -m seed=0,1,2 instead.")
        states = [dict([*model.named_parameters(), *model.named_buffers()]) for model in models]
        for name, tensor in states[0].items():
            tensor.data = stack_runs([state[name].data for state in states])
        first.runs = len(models)
        return first

    def weights_of(self, run: int) -> dict[str, Any]:
        """A checkpoint of one seed's weights alone, as an evaluation at this step scores them."""
        weights = self.scored_weights()
        checkpoint = checkpoints.of_weights(weights)
        self.on_save_checkpoint(checkpoint)
        checkpoint["lightsac"]["runs"] = 1
        checkpoint["lightsac"]["rewards"]["largest"] = self.rewards.unit.of_runs(self.runs)[run : run + 1]
        if run:
            checkpoint["lightsac"]["policy"] = self._policy_described(weights, run)
            checkpoint["hyper_parameters"] |= self.settings_of(run).model_dump(mode="json")
        checkpoint["state_dict"] = {k: one_run(x, run, self.runs).to("cpu", copy=True) for k, x in weights.items()}
        return checkpoint

    # Lightning's hooks

    @classmethod
    def load_from_checkpoint(cls, *args: Any, **kwargs: Any) -> Self:
        """Lightning writes the arguments over the saved settings, so only here can they be told apart."""
        targets.allow(kwargs)
        model = super().load_from_checkpoint(*args, **kwargs)
        if "alpha" in kwargs or kwargs.get("learn_alpha") is False:
            model.load_state_dict(open_settings.first_temperatures(model), strict=False)
        return model

    def configure_optimizers(self) -> Any:
        parts: dict[str, Any] = {name: child for name, child in self.named_children() if child is not self.rewards}
        parts |= dict(self.rewards.learned) | dict(self.named_parameters(recurse=False))
        optimizers = []
        for name, part in parts.items():
            weights = [x for x in (part.parameters() if isinstance(part, nn.Module) else [part]) if x.requires_grad]
            if self._sharing:
                weights = self._sharing.trained_with(part, weights)
            if weights:
                own = getattr(self.settings, "alpha_optimizer", None) if isinstance(part, Temperature) else None
                kind = own or self.settings.optimizer
                optimizers.append(optimizer_for(name, weights, kind, self.learning_rate(name, part)))
        return optimizers

    def on_fit_start(self) -> None:
        for layer in self.modules():  # a checkpoint's weights have been loaded by now
            if isinstance(layer, Pretrained):
                layer.fetch()
        super().on_fit_start()

    def on_train_start(self) -> None:
        if not self.training:  # eval() on the whole model, as before a look at it, is no wish to freeze these
            for layer in self.modules():
                layer.training |= isinstance(layer, BatchNorm)
        layers = dict(self.named_modules())
        for name, layer in layers.items():  # what rests in a network rests in its target
            network, dot, rest = name.partition(".")
            layer.training &= layers.get(network.removesuffix("_target") + dot + rest, layer).training
        super().on_train_start()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["hyper_parameters"] = self._own_arguments() | self._description(self.spec)
        checkpoint["lightsac"]["policy"] = self._policy_described(checkpoint["state_dict"], 0)
        rewards = {"return_spread": self.rewards.return_spread, "endings": self.rewards.endings.tolist()}
        checkpoint["lightsac"]["rewards"] = rewards | {"largest": self.rewards.unit.of_runs(self.runs)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if open_settings.follow_checkpoint(self, checkpoint["hyper_parameters"], self._left_open):
            with randomness.isolated(0):  # the checkpoint's weights follow
                self._make_networks()
            if self.dtype == torch.float64:
                self.double()
        open_settings.keep_chosen_alpha(self, checkpoint)
        rewards = checkpoint["lightsac"]["rewards"]
        self.rewards.endings = torch.tensor(rewards["endings"])
        if self.settings.has_auto_scale:
            self.rewards.unit.largest = rewards["largest"]
        if self.rewards.return_spread is None and rewards["return_spread"] is not None:
            self._scale_rewards_to(rewards["return_spread"])

    def before_update(self, batch: Batch) -> None:
        self.rewards.note_endings(batch)

    def whole_update(self, batch: Batch) -> Metrics:
        batch, net = self.prepare(batch), self.settings.net
        if net.augment == "shift":
            batch = shifted(self.spec, batch, net.shift_pixels)
        encoding = self._sharing.encoder.updating(batch.observation) if self._sharing else nullcontext()
        with encoding, self._checking_rows("update", batch):
            metrics = self.update(batch) or {}
        if self.tether is not None and self.before(self.clock.inherited + self.tether.updates):
            metrics |= self.tether.pull(self.policy, batch)
        for model in self.rewards.learned.values():
            if self.every(model.settings.update_interval, first=True):
                metrics |= self.descend(model, model.loss, batch.experience, batch.demonstrations)  # type: ignore[arg-type]
        return metrics

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_live_policies": querying.LivePolicies()}

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("act", "q"):
            return super().__setattr__(name, value)
        # An algorithm's own network or parameter of that name comes before the method.
        if isinstance(value, nn.Parameter):
            self._parameters[name] = value
        super().__setattr__(name, value)
        self.__dict__[name] = value

    def _make_networks(self) -> None:
        self.build()
        self._sharing = None
        if self.settings.net.share_encoder and isinstance(getattr(self, "policy", None), nn.Module):
            networks = {name: child for name, child in self.named_children() if name not in ("rewards", "tether")}
            self._sharing = Sharing.among(self.policy, networks)
        updates = round(getattr(self.settings, "tether", 0) / getattr(self.settings, "steps_per_update", 1))
        self.tether = Tether(self.spec, self.policy, updates) if updates else None
        self._first_edits = self._weight_edits()

    def _weight_edits(self) -> int:
        return sum(weight._version for weight in self.parameters() if not weight.is_inference())

    def _checking_rows(self, loss: str, batch: Batch) -> AbstractContextManager[Any]:
        if loss in self._rows_checked or not isinstance(batch, Batch):
            return nullcontext()
        self._rows_checked.add(loss)
        return RowCheck(batch.action.shape[:-1])

    def _own_arguments(self) -> dict[str, Any]:
        """Those of `hparams` that a subclass's constructor takes. `build` makes any others again."""
        constructors = (vars(kind).get("__init__") for kind in type(self).__mro__)
        taken = {name for x in constructors if inspect.isfunction(x) for name in inspect.signature(x).parameters}
        plain = {key: x for key, x in self.hparams.items() if isinstance(x, bool | int | float | str | None)}
        return {key: x for key, x in plain.items() if key in taken}

    def _policy_described(self, weights: dict[str, Tensor], run: int) -> dict[str, Any]:
        """With these weights, which a callback may have put in place of the model's."""
        actor = self.actor_of(run)
        with torch.inference_mode(False):
            own = {name: one_run(weights[name], run, self.runs) for name in actor.state_dict() if name in weights}
            actor.load_state_dict(own, strict=False)
        return stored.describe(actor, type(self))

    def _scale_rewards_to(self, return_spread: float) -> None:
        if (wanted := getattr(self.settings, "return_range", None)) is not None:
            self.rewards.return_spread = return_spread
            self.rewards.scale = self.settings.reward_factor * wanted / return_spread

    def _description(self, spec: Spec) -> dict[str, Any]:
        return {"spec": json.loads(json.dumps(spec.to_dict())), **self.settings_of(0).model_dump(mode="json")}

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

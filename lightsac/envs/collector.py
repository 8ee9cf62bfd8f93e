"""Steps the training environments with a policy, or at random during warm-up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightsac.core.arrays import Array, cast, like, namespace
from lightsac.core.batch import Observation, Steps
from lightsac.core.codec import Codec
from lightsac.core.learner import Learner
from lightsac.core.randomness import Use, derive
from lightsac.core.spec import Spec
from lightsac.envs.interface import Environments, Outcome, Reading
from lightsac.nets.distribution import one_hot_of_best
from lightsac.policy.host_actor import HostActor

TALLIES = ("earned", "running_return", "returns", "episodes")


class Collector:
    """Environment `i` belongs to run `i % runs`."""

    def __init__(self, envs: Environments, spec: Spec, learner: Learner, seeds: Sequence[int], process: int) -> None:
        self.envs, self.spec, self.codec, self.learner, self.actor = envs, spec, Codec(spec), learner, learner.actor
        self.on_host = HostActor(self.actor)
        self.runs, self.count, self.sampling = len(seeds), envs.count // len(seeds), learner.sampling
        self.rngs = [np.random.default_rng(derive(seed, Use.ACTING, process)) for seed in seeds]
        self.state = torch.zeros(self.runs, self.count, self.actor.state_size)
        self.noise = np.zeros((self.runs, self.count, self.actor.noise_size), np.float32)
        self.noise_left = [0] * self.runs  # steps for which each run's noise is still held
        # Per environment: this episode's rewards, and the sum and number of the returns that nobody has taken yet.
        self.tallies: dict[str, Array] = {name: np.zeros(envs.count) for name in TALLIES}
        self.packed: tuple[Reading | None, Any] = None, None

    def step(self, at_random: bool) -> tuple[Steps, Outcome]:
        """If the environment fails, the collector stays as it was before."""
        observation = self._pack(self.envs.observe())
        before = [rng.bit_generator.state for rng in self.rngs], self.noise, self.noise_left
        try:
            action, state = self._choose(observation, at_random)
            outcome = self.envs.step(self.codec.unpack(action))
        except BaseException:
            self._set_randomness(*before)
            raise
        memory = self.state[..., : self.actor.memory_size] if self.actor.memory_size else None
        if self.actor.state_size:
            forget = outcome.last if outcome.real is None else outcome.last | ~outcome.real
            self.state = state.masked_fill(self._by_run(forget[:, None], state.device), 0)
        running = self._tally(outcome)
        memory = None if memory is None else self._by_env(memory, action)
        reward, following = cast(outcome.reward, "float32"), self._pack(outcome.reading)
        return Steps(observation, action, reward, following, outcome.terminated, outcome.last, memory, running), outcome

    def take_returns(self) -> list[float | None]:
        """Each run's mean return, over the episodes that ended since the last call."""
        returns, episodes = (self.tallies[name].reshape(-1, self.runs).sum(0).tolist() for name in TALLIES[2:])
        self.tallies |= {name: 0 * self.tallies[name] for name in TALLIES[2:]}
        return [total / count if count else None for total, count in zip(returns, episodes, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self.envs.state_dict(),
            "rngs": [rng.bit_generator.state for rng in self.rngs],
            "state": self.state.cpu().clone(),
            "noise": (torch.tensor(self.noise), self.noise_left),
            "tallies": {name: torch.as_tensor(x).cpu().clone() for name, x in self.tallies.items()},
        }

    def load_state_dict(self, state: dict[str, Any], replay: bool) -> list[int]:
        """Returns the environments whose episode could not go on."""
        noise, left = state["noise"] or (torch.tensor(self.noise), self.noise_left)
        self._set_randomness(state["rngs"], noise.numpy(), left)
        self.state = state["state"].clone()
        self.tallies = {name: x.numpy().copy() for name, x in state["tallies"].items()}
        lost = self.envs.load_state_dict(state["envs"], replay)
        for index in lost:
            self.state[index % self.runs, index // self.runs] = 0
        self.tallies["earned"][lost] = self.tallies["running_return"][lost] = 0
        return lost

    def _choose(self, observation: Observation, at_random: bool) -> tuple[Array, Tensor]:
        if at_random and not self.actor.state_size:
            return self._by_env(self._random_action(observation), observation.vector), self.state
        if self.on_host.applies(observation):
            return self._choose_on_host(observation), self.state
        weights = self.actor.normaliser.shift
        vector, image, legal = (None if x is None else self._by_run(x, weights.device) for x in observation[:3])
        assert vector is not None
        noise = None if at_random else torch.from_numpy(self._noise()).to(weights)
        with self.actor.acting():
            action, state = self.actor.forward(
                Observation(vector.to(weights), image, legal), self.state.to(weights), noise
            )
            if at_random:
                action = self.actor.limit(self._random_action(observation).to(weights), state)
            else:  # a diverged policy must not crash the simulator before the run can report it
                action = action.nan_to_num(0, 0, 0)
                action = action if self.sampling.rollout else action.clamp_(-1, 1)  # PPO needs the draw's own density
            return self._by_env(action, observation.vector), self.actor.remember(state, action)

    def _choose_on_host(self, observation: Observation) -> np.ndarray:
        vector, _, legal = (
            x if x is None else x.reshape(self.count, self.runs, -1).swapaxes(0, 1) for x in observation[:3]
        )
        with np.errstate(all="ignore"):
            action = self.on_host(vector, legal, self._noise())  # type: ignore[arg-type]
        action = action if np.isfinite(action).all() else np.nan_to_num(action, posinf=0, neginf=0)
        return action.swapaxes(0, 1).reshape(self.envs.count, -1)

    def _noise(self) -> np.ndarray:
        noise, left = self.noise.copy(), [steps - 1 for steps in self.noise_left]
        for run, rng in enumerate(self.rngs):
            if left[run] <= 0:
                noise[run], left[run] = self.actor.draw_noise(rng, self.count), self.learner.noise_duration(rng)
        self.noise, self.noise_left = noise, left
        return noise

    def _random_action(self, observation: Observation) -> Tensor:
        shape = (self.count, self.spec.action_size)
        draws = torch.from_numpy(np.stack([rng.random(shape, np.float32) for rng in self.rngs]))
        continuous, scores = draws.split([self.spec.continuous, sum(self.spec.branches)], -1)
        if observation.legal is not None:
            scores = scores.where(self._by_run(observation.legal, scores.device), -1)
        branches = scores.split(list(self.spec.branches), -1) if self.spec.branches else ()
        return torch.cat([2 * continuous - 1, *map(one_hot_of_best, branches)], -1)

    def _tally(self, outcome: Outcome) -> Array | None:
        """Returns each episode's discounted running return, if the algorithm wants to see the steps."""
        tallies, last, running = self.tallies, outcome.last, None
        if isinstance(last, Tensor) and not isinstance(tallies["earned"], Tensor):
            tallies |= {name: like(x, last) for name, x in tallies.items()}
        real = 1 if outcome.real is None else outcome.real
        tallies["earned"] += outcome.task_reward * real
        if self.sampling.observes:
            running = self.sampling.gammas[0] * tallies["running_return"] * ~last + outcome.reward * real
            tallies["running_return"] = running
        if isinstance(last, Tensor) or last.any():
            tallies["returns"] += tallies["earned"] * last
            tallies["episodes"] += last
            tallies["earned"] *= ~last
        return running

    def _pack(self, reading: Reading) -> Observation:
        if reading is not self.packed[0]:  # a step's outcome is the next step's observation
            self.packed = reading, self.codec.pack(*reading)
        return self.packed[1]

    def _by_run(self, x: Array, device: torch.device) -> Tensor:
        """[environment, *any] -> [run, copy, *any]"""
        x = namespace(x).swapaxes(x.reshape(self.count, self.runs, *x.shape[1:]), 0, 1)
        return (x if isinstance(x, Tensor) else torch.from_numpy(x)).to(device)

    def _by_env(self, x: Tensor, example: Array) -> Array:
        x = like(x.float(), example)
        return namespace(x).swapaxes(x, 0, 1).reshape(self.envs.count, -1)

    def _set_randomness(self, states: list[Any], noise: np.ndarray, left: list[int]) -> None:
        for rng, state in zip(self.rngs, states, strict=True):
            rng.bit_generator.state = state
        self.noise, self.noise_left = noise, left

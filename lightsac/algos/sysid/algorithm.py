"""A controller that is optimised in models of the plant, which are identified from its log."""

from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from lightsac.algos.base import Algorithm
from lightsac.algos.sysid.check import SHARES, trusted_share
from lightsac.algos.sysid.controller import Controller, Correction, Law
from lightsac.algos.sysid.training import MEMBERS, Training
from lightsac.core.batch import Batch, Metrics, Steps
from lightsac.core.errors import UserError, notice
from lightsac.core.messages import activity, say
from lightsac.core.randomness import Use, derive
from lightsac.datasets.dataset import Dataset
from lightsac.identification.plant import Plant
from lightsac.identification.record import Record, require_amounts
from lightsac.settings.algo import AlgorithmSettings
from lightsac.settings.options import Count, Fraction, Positive, Target, Whole

STARTS_ANEW = "SysID identifies the plant anew each time, so train a new one on the earlier log and the new together."
POOR_FIT = 0.25  # of the rewards' variance


class SysIDSettings(AlgorithmSettings):
    gamma: Fraction = 1.0
    """There is no discount: the mean reward of a step is maximised."""
    batch_size: Annotated[Count, Field(multiple_of=MEMBERS)] = 64
    """The rollouts of one update, which eight models share."""
    lr: Positive = 4e-3
    """The learning rate."""
    lr_decay: Literal["none", "linear", "cosine"] = "linear"
    """How the learning rate falls over the run."""
    max_grad_norm: Positive | None = 10.0
    """Clips the norm of the gradient."""
    optimizer: Target = Field(default={"_target_": "torch.optim.Adam", "betas": [0.8, 0.98]})
    """Any PyTorch optimiser by `_target_`, with its arguments beside it."""
    hidden: Whole = 32
    """The tanh units beside the linear law. With 0, the controller is linear."""
    window: Annotated[Count, Field(ge=8)] = 100
    """The steps of a rollout. It should outlast the controlled plant's response to an upset."""

    @model_validator(mode="after")
    def _no_networks_and_no_values(self) -> "SysIDSettings":
        self.refuse("net", because="in sysid, where algo.hidden is the policy's size")
        self.refuse("rewards", "gamma", because="in sysid, which maximises the mean logged reward")
        self.refuse("normalize_observations", "observation_clip", because="in sysid, which standardises by itself")
        return self


class SysID(Algorithm):
    """System identification, then a controller with memory that is trained by backpropagation through the models."""

    Settings = SysIDSettings
    supports = frozenset({"offline", "seeds"})
    needs_data = True

    def build(self) -> None:
        self.policy, self.correction = Controller(self.spec), Correction()
        self.plant: Plant | None = None
        self.identified_from: Dataset | None = None
        self.trainings: list[Training] = []

    def update(self, batch: Batch) -> Metrics:
        """The batch goes unused: rollouts start from the log in its own order."""
        metrics = self.descend(self.correction, self.rollout_loss, batch)
        is_last = self.updates + 1 >= self._data.planned_updates()
        self._deploy(self.correction(self._trusted_shares() if is_last else 1.0))
        return {name.replace("correction/", "policy/"): x for name, x in metrics.items()}

    def rollout_loss(self, batch: Batch) -> Metrics:
        with torch.autocast(self.device.type, enabled=False):
            law, losses, figures = self.correction(), [], []
            for run, training in enumerate(self.trainings):
                states, to_wish, means = training.gradient(law.of_run(run), self.updates)
                wish = Law(*(weight[run] for weight in law)).wish(torch.from_numpy(states).to(law.linear))
                slope = (wish * torch.from_numpy(to_wish).to(wish)).sum()  # it has the cost's gradient
                losses.append(means.pop("loss") + slope - slope.detach())
                figures.append(means)
        logged = {name: law.linear.new_tensor([means[name] for means in figures]) for name in figures[0]}
        return logged | {"loss": torch.stack(losses)}

    def require(self, features: Collection[str]) -> None:
        require_amounts(self.spec)
        super().require(features)
        if self.compile_mode is True:
            raise UserError("SysID's rollouts run in NumPy, so compile=true has no effect. Leave it out.")
        if self.spec.normalize:
            raise UserError("SysID standardises by itself. Name the task without NormalizeObservation.")
        if self.clock.inherited:
            raise UserError(f"init_from has no effect. {STARTS_ANEW}")

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.compile_mode = False
        data: Any = self._data
        if stage == "fit" and self.identified_from is not data.dataset:
            if self.updates:
                raise UserError(f"This model was trained before. {STARTS_ANEW} To resume, give fit its ckpt_path.")
            if data.dataset.log.weights:
                raise UserError("data.weights has no effect on sysid, which fits every row alike. Leave it out.")
            self.identified_from = data.dataset
            self.plant = self._identify(lambda: data.dataset.chunks(~data.held_out_episodes))
            self._begin(self.plant, [derive(seed, Use.SAMPLING) for seed in data.seeds])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if "optimizer_states" in checkpoint:
            checkpoint["lightsac"]["chains"] = [training.state_dict() for training in self.trainings]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        for training, state in zip(self.trainings, checkpoint["lightsac"].get("chains", ()), strict=False):
            training.load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"plant": None, "identified_from": None, "trainings": []}

    def _identify(self, steps: Callable[[], Iterable[Steps]]) -> Plant:
        plant = Plant(Record(self.spec, steps()))
        if (kept := plant.ordinary_rows()).all():
            return plant
        notice(f"{(~kept).sum():,} rows are left out, around jumps that look like a trip or a sensor's fault.")
        return Plant(Record(self.spec, steps(), kept=kept))

    def _begin(self, plant: Plant, seeds: list[int]) -> None:
        record, history, settings = plant.record, plant.history, self.settings
        self.trainings = [Training(plant, seed, settings.batch_size, settings.window) for seed in seeds]
        say(plant.describe(self.trainings[0].models))
        if plant.reward.unexplained > POOR_FIT:
            notice(
                "The observed columns explain little of the reward, so the controller may aim amiss. Observe the "
                "columns that it is made of, and give its expression in data.derive.reward."
            )
        self.correction.start(record, history, settings.hidden, seeds)
        shared = {"observed": record.observed, "acted": record.acted, "resting": self.trainings[0].resting}
        shared["lags"] = (history.readings, history.actions)
        self.policy.take(**{name: np.array([value] * self.runs) for name, value in shared.items()})
        self._deploy(self.correction())

    def _trusted_shares(self) -> Tensor:
        assert self.plant is not None
        shares = []
        for run, training in enumerate(self.trainings):
            with activity("Checking the controller"), torch.autocast(self.device.type, enabled=False):
                laws = {share: self.correction(share).of_run(run) for share in SHARES}
                shares.append(trusted_share(self.plant, training, laws))
        return self.correction.clone.new_tensor(shares)[:, None, None]

    def _deploy(self, law: Law) -> None:
        self.policy.take(**{name: weight.detach() for name, weight in law._asdict().items()})

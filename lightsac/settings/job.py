"""The defaults that follow the job: its budget, the size of its log and the spaces of its task.

The rules go in steps, so that most runs that are given more steps later end as if they had had them from the start.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from lightsac.core.spec import Spec
from lightsac.settings.algo import AlgorithmSettings

LONG_RUN = 100_000  # steps or updates. From here on, the papers' settings hold
LONG_RUN_OF_SAC = 200_000  # with the papers' settings, it spends its first 25,000 steps getting started
PAPERS_STEPS, PAPERS_WARM_UP = 1_000_000, 10_000
STEPS_TO_COOL = 10_000  # before which the paper's temperature still outweighs the rewards
SEVERAL_ACTIONS = 3
REPLAY_BYTES = 4 << 30
# What the rules may choose, and what they choose only where `lr` is left to them.
CHOSEN_KEYS = (
    *("tau", "batch_size", "n_step", "normalize_observations", "alpha", "bc_steps", "exploration_steps"),
    *("rollout", "epochs", "max_grad_norm", "gae_lambda", "entropy_weight", "lr_decay_updates"),
    *("standardize_advantages", "beta", "policy_bc_weight", "q_weight", "max_noise_duration"),
    *("reward_scale", "penalty_weight", "cloning_weight", "actions_per_proposal", "steps_per_update"),
)
RATE_KEYS = ("lr", "policy_lr", "critic_lr", "lr_decay", "final_lr_scale")
# Whoever sets one of these means it in the units of the task's rewards.
IN_REWARD_UNITS = ("reward_shift", "return_range", "beta", "penalty_weight", "target_gap", "clip_value")
# The first three standardise by themselves. The others' intrinsic rewards were measured only with raw observations.
KEEP_RAW_OBSERVATIONS = ("CrossQ", "FlashSAC", "SysID", "MaxMin", "DEMME")
# Within a short run, the papers' Q has not seen far ahead, and their temperature has not fallen.
SHORT_ONLINE = {"lr": 1e-3, "tau": 0.02, "batch_size": 128, "normalize_observations": True}


@dataclass(frozen=True)
class Job:
    steps: float = math.inf  # actions, or updates offline
    acts: bool = True
    spec: Spec | None = None
    envs: int = 1
    is_plain: bool = True  # lightsac's own class learns from new weights, with no hindsight and no log mixed in
    is_own: bool = False  # no shipped task or published dataset, on which a million steps repeat a paper


def warm_up(steps: float, suggested: int | None = None) -> int:
    """The random steps. What a task or a paper suggests stands if it leaves half of the run for learning."""
    if suggested is not None and suggested <= steps / 2:
        return suggested
    if steps >= LONG_RUN:
        return PAPERS_WARM_UP
    return 1_000 if steps >= 10_000 else 100


def updates_on_own_log(rows: int, clones_first: bool = False) -> int:
    """About 50 passes with batches of 256. However small the log is, Q needs 20,000 to settle, and CQL, which begins by
    cloning, half as many again."""
    return min(max(round(rows / 5_000) * 1_000, 30_000 if clones_first else 20_000), PAPERS_STEPS)


def replay_capacity(spec: Spec, most: int) -> int:
    """Fewer steps where each is large, as with images."""
    step_bytes = 4 * (2 * _amounts_in(spec) + spec.action_size)  # replay packs the categories
    if spec.images:
        step_bytes += math.prod(spec.image_shape)
    return min(most, max(REPLAY_BYTES // step_bytes // 1_000, 1) * 1_000)


def algorithm_settings(settings: AlgorithmSettings, fixed: Collection[str], job: Job) -> dict[str, Any]:
    """The new values for those of `settings` that are still the class's defaults, and are not `fixed`."""
    method, values = type(settings).__name__.removesuffix("Settings"), dict(settings)
    fixed = {*fixed, *settings.changed()}
    wanted: dict[str, Any] = {}
    if method in ("IQL", "TD3BC", "ReBRAC", "CQL", "CalQL") and not job.acts and job.steps < LONG_RUN:
        wanted = _short_run_on_a_log(method, values, job, fixed)
    elif method == "PPO":
        wanted = _on_policy(values, job, fixed)
    elif method in ("SAC", "OnlineTD3") and job.acts and job.is_plain:
        wanted = _short_run_online(method, values, job, fixed)
    elif method == "DQN":
        wanted = _epsilon_greedy(values, job, fixed)
    elif method == "FlashSAC" and values["lr_decay"] != "none" and math.isfinite(job.steps):
        wanted = {"lr_decay_updates": max(round(job.steps / values["steps_per_update"]), 10_000)}
    if not job.acts and job.steps < PAPERS_STEPS:
        wanted |= _near_the_log(method, values, job, fixed)
    if job.is_plain and (job.is_own or job.steps < PAPERS_STEPS):
        wanted |= _for_any_units(method, values, job, fixed)
    if job.spec and job.spec.images and job.steps < LONG_RUN and "rollout" not in values:
        wanted["batch_size"] = min(values["batch_size"], 64)  # an update's time is nearly all in encoding the images
    if job.spec:
        wanted |= for_spaces(settings, fixed, job.spec)
    return {key: value for key, value in wanted.items() if key not in fixed and values.get(key, value) != value}


def for_spaces(settings: AlgorithmSettings, fixed: Collection[str], spec: Spec) -> dict[str, Any]:
    """The entropy of a choice is never negative, so in SAC's TD target it would pay for not ending the episode."""
    if type(settings).__name__ != "SACSettings" or spec.continuous or {"alpha", "learn_alpha"} & {*fixed}:
        return {}
    wanted = {"alpha": 0.01, "backup_entropy": False, "discrete_entropy_scale": 0.7}
    return {key: value for key, value in wanted.items() if key not in fixed}


def net_for_spaces(settings: AlgorithmSettings, fixed: Collection[str], spec: Spec) -> dict[str, Any]:
    """Under a cost for each step, ReLU's V is lowest in the states that are newest, so PPO learns to avoid them. That
    of tanh levels off. Continuous actions need ReLU's sharper policy more."""
    if type(settings).__name__ != "PPOSettings" or "activation" in fixed:
        return {}
    return {} if spec.continuous or spec.images or settings.net.trunk else {"activation": "tanh"}


def kept_from(saved: Mapping[str, Any], settings: AlgorithmSettings) -> dict[str, Any]:
    """A model that goes on from a checkpoint keeps what it began with, where its maker has set nothing."""
    fields = type(settings).model_fields
    left_open = fields.keys() - settings.model_fields_set
    keys = [*CHOSEN_KEYS, *RATE_KEYS] if {"lr", "lr_decay"} <= left_open else CHOSEN_KEYS
    kept = {key: saved.get(key, fields[key].default) for key in keys if key in left_open}
    if kept.get("lr_decay", settings.lr_decay) == "none":
        kept.pop("lr_decay_updates", None)
    if not getattr(settings, "learn_alpha", False):
        kept.pop("alpha", None)
    return kept


def _for_any_units(method: str, values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """The papers' tasks keep their numbers near 1. Kelvins saturate a policy's tanh, and small costs vanish in Q."""
    wanted: dict[str, Any] = {}
    sees_amounts = job.spec is None or (_amounts_in(job.spec) and not job.spec.images)
    if sees_amounts and method not in KEEP_RAW_OBSERVATIONS:
        wanted["normalize_observations"] = True
    if _leaves_rewards_open(method, values, fixed):
        wanted["reward_scale"] = "auto"
    return wanted


def _leaves_rewards_open(method: str, values: dict[str, Any], fixed: Collection[str]) -> bool:
    if values.get("reward_scale") != 1 or method in ("FlashSAC", "CalQL") or {*IN_REWARD_UNITS} & {*fixed}:
        return False
    return values.get("learn_alpha", True) and not values["rewards"].changed()


def _short_run_on_a_log(method: str, values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """A reward travels back about one step in 1 / tau updates, and should travel a thousand within the run. The rates
    start high and fall, so that the last policy is a settled one."""
    if method in ("CQL", "CalQL"):
        updates = max(round(job.steps), 30_000)
        wanted: dict[str, Any] = {"tau": round(600 / updates, 3), "batch_size": 128, "bc_steps": 5_000}
    else:
        updates = max(round(job.steps), 20_000)
        wanted = {"tau": round(1_000 / updates, 3), "batch_size": 256}
    if not job.is_plain or (job.spec and job.spec.images):
        return wanted
    actions = job.spec.continuous if job.spec else 0
    leaves_caution_open = not {"penalty_weight", "target_gap", "cloning_weight"} & {*fixed}
    if method == "CQL" and actions > SEVERAL_ACTIONS and leaves_caution_open:
        # Proposals cannot cover that many. The penalty then spends Q on telling logged actions from others.
        wanted |= {"penalty_weight": 0.05, "cloning_weight": round(_cloning_weight(actions), 3), "bc_steps": 0}
        if not values["max_q_backup"]:
            wanted["actions_per_proposal"] = 2
    if method == "TD3BC":  # nothing else holds its Q down, and fast targets compound its errors
        wanted["n_step"] = 5
    return wanted | _falling_rates(updates, fixed, lr=1e-3, policy_lr=3e-4)


def _falling_rates(updates: int, fixed: Collection[str], **first_rates: float) -> dict[str, Any]:
    if {"lr", "lr_decay", "optimizer"} & {*fixed}:
        return {}
    return first_rates | {"lr_decay": "cosine", "lr_decay_updates": updates, "final_lr_scale": 0.1}


def _cloning_weight(actions: int) -> float:
    """Of the squared distance to the logged action, against Q over its own size. A log shows less of what else could be
    done the more actions there are, and a policy that strays finds the errors of Q."""
    return actions**2 / 900


def _near_the_log(method: str, values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """The papers tune how far a policy may stray for each dataset."""
    actions = max(job.spec.continuous if job.spec else 0, 1)
    cloning = _cloning_weight(actions)
    if method == "IQL" and "beta" not in fixed:  # whoever sets it means it in the units of the rewards
        return {"standardize_advantages": True, "beta": min(values["beta"], round(9 / actions, 2))}
    if method == "ReBRAC" and actions > 1:
        return {"policy_bc_weight": max(0.1, round(cloning, 3))}
    if method == "TD3BC":  # which averages over the actions, and weights Q instead
        return {"q_weight": min(values["q_weight"], float(f"{1 / (actions * cloning):.2g}"))}
    return {}


def _short_run_online(method: str, values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """Images, memory and learned rewards keep the papers' settings, since these were not measured with them."""
    if job.steps >= (LONG_RUN_OF_SAC if method == "SAC" else LONG_RUN):
        return {}
    if (job.spec and job.spec.images) or values["net"].memory or values["rewards"].changed():
        return {}
    wanted = dict(SHORT_ONLINE)
    if method == "OnlineTD3":
        wanted["tau"] *= 2  # its targets move on every second update
    if values.get("learn_alpha"):
        wanted["alpha"] = 0.2
    # With one or two continuous actions, the noise of the later ones drowns what the first one did.
    if job.spec and not job.spec.continuous:
        wanted["n_step"] = 3
    # Among several joints, one action counts for little, and a policy that narrows early settles for falling over.
    if method == "SAC" and job.spec and job.spec.continuous >= SEVERAL_ACTIONS:
        wanted["n_step"] = 3
        if job.steps < STEPS_TO_COOL:
            return wanted
        wanted["alpha"] = values["alpha"]
        if "lr" not in fixed:  # the temperature keeps the paper's rate
            wanted |= {"lr": values["lr"], "policy_lr": wanted["lr"], "critic_lr": wanted["lr"]}
    return wanted


def _epsilon_greedy(values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """A long run can afford to explore further afield, and to let its last policy settle."""
    wanted: dict[str, Any] = {"exploration_steps": 5 * warm_up(job.steps)}
    if job.spec and job.spec.images:
        return wanted | {"steps_per_update": 4.0}  # as in the paper, since encoding makes an update dear
    if not LONG_RUN <= job.steps < math.inf or not job.is_plain:
        return wanted
    wanted |= {"max_noise_duration": 100, "n_step": 1}  # held random actions would spoil longer returns
    return wanted | _falling_rates(max(round(job.steps / values["steps_per_update"]), 1), fixed)


def _on_policy(values: dict[str, Any], job: Job, fixed: Collection[str]) -> dict[str, Any]:
    """A short run makes more rounds, with larger steps. Every environment gets 32 steps, and the run eight rounds."""
    wanted: dict[str, Any] = {}
    if job.steps < LONG_RUN and "lr" not in fixed:
        wanted = {"lr": 6e-4, "critic_lr": 2e-3}
    if job.steps < LONG_RUN and job.spec and not job.spec.images and not _amounts_in(job.spec):
        # Among categories little carries over from state to state, so each needs its own tries.
        wanted |= {"entropy_weight": 0.05, "gae_lambda": 0.8}
    if "rollout" in fixed:
        return wanted
    least = values["batch_size"] if "batch_size" in fixed else 16
    rollout = max(values["rollout"] if job.steps >= LONG_RUN else 512, 32 * job.envs, least)
    while rollout > job.steps / 8 and rollout // 2 >= least:
        rollout //= 2
    return wanted | {"rollout": rollout, "batch_size": min(max(values["batch_size"], rollout // 32), rollout)}


def _amounts_in(spec: Spec) -> int:
    """The observed values that are no categories."""
    return spec.vector_size - sum(sum(part.sizes) for part in spec.observations)

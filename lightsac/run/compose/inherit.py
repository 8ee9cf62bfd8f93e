"""What a run takes over from the config of its `init_from`, and the defaults that protect that policy."""

from collections.abc import Collection
from typing import Any

from lightsac.algos.base import Algorithm
from lightsac.core import checkpoint as checkpoints
from lightsac.core.keys import is_under, merged
from lightsac.core.spec import Spec
from lightsac.core.targets import locate, name_of
from lightsac.run.transfer import PLANNING, has_tanh_policy, policy_settings

TETHER = 10_000  # steps
FIRST_ALPHA = 0.001  # at the usual 1, entropy outweighs most rewards, and the policy turns random
# Online, the critics must learn faster than the policy moves.
POLICY_LR, CRITIC_LR, N_STEP = 3e-5, 1e-3, 5
# What has kept an offline policy near its log.
CAUTION = ("penalty_weight", "target_gap", "cloning_weight", "bc_steps", "beta", "standardize_advantages")


def inherit(raw: dict[str, Any], typed: Collection[str]) -> dict[str, Any]:
    """Without `algo=`, the whole algorithm and network. With it, what gives the weights their meaning, and what
    protects the policy from an algorithm that is new to it. What the user typed wins either way."""
    source = checkpoints.read_one_run(str(raw["init_from"]))
    config = source["lightsac"].get("run", {}).get("config")
    if "_target_" not in raw["algo"] and config is not None:
        dropped = ["tether"]
        if raw["algo"].get("lr_decay") == "none":
            dropped += ["final_lr_scale", "lr_decay_updates"]
        if "algo.lr" in typed:  # which these would overrule
            dropped += ["policy_lr", "critic_lr"]
        algo = {key: value for key, value in config["algo"].items() if key not in dropped}
        return raw | {"algo": _changed(algo, raw["algo"]), "net": _changed(config["net"], raw["net"])}
    trained_with = source["hyper_parameters"]
    values = policy_settings(trained_with, with_spread=True)
    if "_target_" in raw["algo"] and has_tanh_policy(source):
        kind = locate(raw["algo"], "algo", Algorithm)[0]
        if name_of(kind) != source["lightsac"]["policy"]["algorithm"] or _has_other_critics(raw, trained_with):
            values = _for_another_algorithm(kind, raw, trained_with)
        else:
            values |= _same_caution(kind, raw["algo"], trained_with, typed)
    values |= {f"algo.{key}": trained_with[key] for key in PLANNING if key in trained_with and key in raw["algo"]}
    unit = source["lightsac"]["rewards"].get("largest", [0.0])[0]
    if 0 < unit < 1 and raw["algo"].get("reward_scale") == 1 and "value_limit" not in raw["algo"]:
        values["algo.reward_scale"] = 1 / unit  # in which the inherited critics count. FlashSAC has a scale of its own
    if "critics" in trained_with and trained_with["net"].get("share_encoder") is False:
        values["net.share_encoder"] = False
    for key, value in values.items():
        section, name = key.split(".")
        if not any(is_under(given, [key]) for given in typed):
            raw = raw | {section: raw[section] | {name: value}}
    return raw


def _same_caution(
    kind: type[Algorithm], algo: dict[str, Any], trained_with: dict[str, Any], typed: Collection[str]
) -> dict[str, Any]:
    """The keys act together, so whoever sets one of them inherits none."""
    defaults = {key: field.default for key, field in kind.Settings.model_fields.items() if key in CAUTION}
    if any(f"algo.{key}" in typed or algo.get(key, default) != default for key, default in defaults.items()):
        return {}
    return {f"algo.{key}": trained_with[key] for key in defaults if key in trained_with}


def _has_other_critics(raw: dict[str, Any], trained_with: dict[str, Any]) -> bool:
    """As RLPD and DroQ have after SAC, whose class they share."""
    before, now = trained_with | trained_with["net"], raw["algo"] | raw["net"]
    return any(key in now and now[key] != before.get(key) for key in ("critics", "critic_layer_norm"))


def _for_another_algorithm(kind: type[Algorithm], raw: dict[str, Any], trained_with: dict[str, Any]) -> dict[str, Any]:
    defaults = {key: field.default for key, field in kind.Settings.model_fields.items()}
    settings = defaults | raw["algo"]
    values = policy_settings(trained_with, with_spread="alpha" in settings and "alpha" in trained_with)
    if defaults["net"].trunk and not values["net.trunk"]:  # CrossQ and FlashSAC cannot do without theirs
        del values["net.trunk"]
    if "tether" not in settings:
        return values
    values["algo.tether"] = settings["tether"] or TETHER
    has_usual_alpha = settings.get("alpha") == 1 and settings.get("learn_alpha")
    if has_usual_alpha and "alpha" not in trained_with and Spec.from_dict(trained_with["spec"]).continuous:
        values["algo.alpha"] = FIRST_ALPHA
    if raw["data"] and raw["data"].get("mix") is None:
        return values
    if settings["lr"] == defaults["lr"]:
        values["algo.policy_lr"] = settings["policy_lr"] or POLICY_LR
        values["algo.critic_lr"] = settings["critic_lr"] or CRITIC_LR
    if settings["n_step"] == 1 and "n_step" in kind.supports and not raw["replay"].get("hindsight"):
        values["algo.n_step"] = N_STEP
    if "critics" not in trained_with and not trained_with["net"]["trunk"] and not raw["net"].get("trunk"):
        values["net.critic_layer_norm"] = raw["net"].get("critic_layer_norm") or True
    return values


def _changed(inherited: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Another `_target_` starts without the old one's arguments."""
    retargeted = {key for key, value in given.items() if isinstance(value, dict) and "_target_" in value}
    return merged({key: value for key, value in inherited.items() if key not in retargeted}, given)

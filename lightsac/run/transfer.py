"""Starting a run from another run's weights and normaliser."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lightsac.algos.base import Algorithm
from lightsac.core.codec import Codec
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.core.targets import is_built_in, name_of
from lightsac.core.text import listed
from lightsac.datasets.dataset import Dataset
from lightsac.nets.heads import Policy
from lightsac.nets.temperature import Temperature
from lightsac.policy.names import signals
from lightsac.policy.stored import weights_under
from lightsac.policy.translation import changed_period
from lightsac.settings.algo import AlgorithmSettings

# What a policy's weights mean depends on these, so a run inherits them.
POLICY_SHAPE = (
    *("hidden", "policy_hidden", "activation", "trunk", "encoder", "pretrained", "frames"),
    *("memory", "memory_size"),
)
SPREAD = ("log_std", "log_std_range")
INPUT_SCALING = ("normalize_observations", "observation_clip")
PLANNING: dict[str, Any] = {"chunk": 1, "head": "mean", "best_of": 1}  # where an algorithm has no such key
ENCODER = "encoder.body."
TANH_FORMS = {"squashed", "bounded", "deterministic"}  # whose greedy action is the tanh of the same outputs
# No log has more than 4% of its rows 5 SDs from its own mean (Chebyshev), so more shows that a sensor has moved.
FAR_DEVIATIONS, FAR_SHARE = 5.0, 0.05
MOVED_SHARE = 1e-3  # of its value, for a column that was constant and so has no SD


def transfer(
    source: dict[str, Any], model: Algorithm, name: str, same_bounds: bool = True, typed: Collection[str] = ()
) -> list[str]:
    """Copies the policy, and every other network that has the same name and shape. Returns the names of the rest.

    `typed` are the dotted keys that the user has set. `same_bounds` is asked only of a policy that cannot be rescaled.
    """
    spec = Spec.from_dict(source["hyper_parameters"]["spec"])
    if _has_new_categories(spec, model.spec):
        source = source | {"state_dict": _with_new_inputs(source, spec, model, name)}
        spec = replace(spec, observations=model.spec.observations, names=None)
    is_convertible = has_tanh_policy(source) and type(model.policy) is Policy and model.policy.form in TANH_FORMS
    is_rescalable = is_convertible and not model.settings.net.memory  # which reads actions too
    fix = (
        "Use the same task, data.cameras and data.resize. A log is read as a task's if its run has that env.id too, "
        "and Gymnasium's FilterObservation hides a key."
    )
    spec.require_same(model.spec, f"init_from={name}", "this task", fix, same_bounds and not is_rescalable)
    _require_the_same_policy(source, spec, model, name, is_convertible)
    policy = weights_under("policy", source)
    if is_convertible and not _has_the_same_spread(source, model.policy):
        policy = model.policy.with_own_spread(policy)
    if is_rescalable and not np.allclose(_bounds(spec), _bounds(model.spec), atol=0):
        policy["rescaling"] = _rescaling(spec, model.spec, policy.get("rescaling"))

    networks = {child: network for child, network in model.named_children() if child != "tether"}
    if _has_chosen_alpha(model, source["hyper_parameters"], typed):
        networks = {child: network for child, network in networks.items() if not isinstance(network, Temperature)}
    offers = {child: weights_under(child, source) for child in networks} | {"policy": policy}
    if "policy_target" in offers and is_convertible:
        offers["policy_target"] = policy
    encoder = {key: x for key, x in policy.items() if key.startswith(ENCODER)}
    left_out = [child for child, offer in offers.items() if not _load(networks[child], encoder | offer)]
    left_out = [child for child in left_out if _learns(child, networks[child])]
    is_another_algorithm = name_of(type(model)) != source["lightsac"]["policy"]["algorithm"]
    if "policy" not in left_out:
        for child in left_out:  # a new critic begins with what the policy has learned to see
            networks[child].load_state_dict(encoder, strict=False)
    elif is_built_in(type(model.policy)) and is_another_algorithm:
        raise UserError(f"init_from={name} has another kind of policy than {type(model).__name__}. Leave out algo=.")
    for child in [child for child in left_out if child.removesuffix("_target") not in left_out]:
        if (followed := networks.get(child.removesuffix("_target"))) and _load(networks[child], followed.state_dict()):
            left_out.remove(child)
    for child, weight in model.named_parameters(recurse=False):
        if (offered := source["state_dict"].get(child)) is not None and offered.shape == weight.shape:
            weight.data.copy_(offered)
        else:
            left_out.append(child)
    if model.tether is not None:
        model.tether.anchor.load_state_dict(model.policy.state_dict())
    if model.settings.has_auto_scale:
        model.rewards.unit.largest = source["lightsac"]["rewards"].get("largest", [0.0])
    model.clock.inherited = source["lightsac"]["updates"] + source["lightsac"]["inherited_updates"]
    return left_out


def has_tanh_policy(source: dict[str, Any]) -> bool:
    about = source["lightsac"]["policy"]
    return about["stock"] is not False and about.get("form") in TANH_FORMS


def policy_settings(settings: dict[str, Any], with_spread: bool) -> dict[str, Any]:
    """By their dotted keys. One that an earlier format lacks has its default."""
    defaults = AlgorithmSettings().model_dump(mode="json")
    keys = POLICY_SHAPE + SPREAD if with_spread else POLICY_SHAPE
    net = {f"net.{key}": (defaults["net"] | settings["net"])[key] for key in keys}
    return net | {f"algo.{key}": (defaults | settings)[key] for key in INPUT_SCALING}


def _require_the_same_policy(
    source: dict[str, Any], trained: Spec, model: Algorithm, name: str, is_convertible: bool
) -> None:
    images = [[part.as_seen for part in spec.images] for spec in (trained, model.spec)]
    if trained.normalize != model.spec.normalize or images[0] != images[1]:
        raise UserError(f"init_from={name} scaled its observations in another way. Use the same env.wrappers.")
    for key, plain in PLANNING.items():
        before, now = source["hyper_parameters"].get(key, plain), getattr(model.settings, key, plain)
        if before != now and not (key == "best_of" and min(before, now) > 1):
            fix = "Give both runs the same value."
            if not hasattr(model.settings, key):
                fix = f"{type(model).__name__} has no such key, so train the first run without it, or leave out algo=."
            raise UserError(f"init_from={name} acts with algo.{key}={before}, and this run would with {now}. {fix}")
    forms = source["lightsac"]["policy"].get("form", "custom"), getattr(model.policy, "form", "custom")
    if forms[0] != forms[1] and not is_convertible:
        raise UserError(
            f"init_from={name} has a {forms[0]} policy, and {type(model).__name__} needs a {forms[1]} one. "
            "BC, IQL, CQL and the families of SAC and TD3 can start from each other."
        )
    ours = policy_settings(model.settings.model_dump(mode="json"), with_spread=not is_convertible)
    for key, before in policy_settings(source["hyper_parameters"], with_spread=not is_convertible).items():
        if before != ours[key]:
            raise UserError(
                f"init_from={name} was trained with {key}={before}, not {ours[key]}. Give both runs the same value."
            )


def _has_the_same_spread(source: dict[str, Any], policy: Policy) -> bool:
    before, now = policy_settings(source["hyper_parameters"], with_spread=True), policy.net.model_dump(mode="json")
    is_same_form = source["lightsac"]["policy"]["form"] == policy.form
    return is_same_form and all(before[f"net.{key}"] == now[key] for key in SPREAD)


def _rescaling(trained: Spec, spec: Spec, earlier: Tensor | None) -> Tensor:
    """The gain and the offset with which an action in [-1, 1] keeps its value in the task's units."""
    old, new = Codec(trained), Codec(spec)
    radius = np.where(new.radius > 0, new.radius, np.inf)
    gain, offset = (torch.tensor(x / radius, dtype=torch.float32) for x in (old.radius, old.middle - new.middle))
    if earlier is not None:
        gain, offset = gain * earlier[0, 0], gain * earlier[0, 1] + offset
    return torch.stack([gain, offset])[None]


def fit_to_log(trained: Spec, model: Algorithm, data: Dataset, name: str) -> list[str]:
    """After `transfer`, for a later log of the same plant. Returns what to tell the user.

    An observation that has left its range would lie far outside what the networks know, so it is standardised anew.
    """
    notes = []
    if change := changed_period(trained, model.spec, name):
        notes.append(
            f"{change} What it learned of an action's effect no longer holds, and the new policy must be called at the "
            "new period. To keep the old one, export the log at that period."
        )
    for before, now, signal in zip(_bounds(trained), _bounds(model.spec), _amounts(model.spec), strict=True):
        if not np.allclose(before, now, atol=0) and getattr(model.policy, "rescaling", None) is None:
            notes.append(
                f"{signal} now goes from {now[0]:.4g} to {now[1]:.4g}, and in {name} from {before[0]:.4g} to "
                f"{before[1]:.4g}. The policy starts with its actions stretched to fit."
            )
    normaliser = model.normaliser
    if not normaliser.enabled:
        return notes
    far, mean, scale = torch.zeros(model.spec.vector_size), normaliser.shift[0], normaliser.scale[0]
    for vectors in data.vectors():
        distance = (vectors - mean).abs()
        far += torch.where(scale > 0, distance * scale > FAR_DEVIATIONS, distance > MOVED_SHARE * mean.abs()).sum(0)
    is_far = (far > FAR_SHARE * int(data.usable.sum())).tolist()
    if moved := [x for x in signals(model.spec, "observation") if is_far[x.column] and not x.choices]:
        normaliser.forget([x.column for x in moved])
        notes.append(
            f"{listed([x.name for x in moved], 6)}: the log lies far from what {name} saw. The policy starts with "
            "the new range in place of the old. To keep both, train on both logs together."
        )
    return notes


def _bounds(spec: Spec) -> list[tuple[float, float]]:
    return [ends for part in spec.actions if not part.sizes for ends in zip(part.low, part.high, strict=True)]


def _amounts(spec: Spec) -> list[str]:
    return [signal.name for signal in signals(spec, "action") if not signal.choices]


def _has_new_categories(trained: Spec, spec: Spec) -> bool:
    """As `Dataset.read_as` adds them: after the known ones."""
    before, now = signals(trained, "observation"), signals(spec, "observation")
    return (
        spec.vector_size > trained.vector_size
        and [(x.tensor, x.categories) for x in before]
        == [(new.tensor, new.categories[: len(old.categories)]) for old, new in zip(before, now, strict=False)]
        and len(before) == len(now)
        and all(old.choices == new.choices for old, new in zip(before, now, strict=True) if not old.categories)
    )


def _with_new_inputs(source: dict[str, Any], trained: Spec, model: Algorithm, name: str) -> dict[str, Tensor]:
    """Weights of zero for each new category, so that the networks still give what they gave."""
    net = model.settings.net
    if not source["lightsac"]["policy"]["stock"] or net.encoder or net.trunk:
        raise UserError(
            f"The log has categories that init_from={name} does not know, and only the built-in networks can take more "
            "inputs. Train a new policy, with all categories listed in data.categories."
        )
    pairs = zip(signals(trained, "observation"), signals(model.spec, "observation"), strict=True)
    kept = [new.column + offset for old, new in pairs for offset in range(len(old.choices or [0]))]
    weights, size = dict(source["state_dict"]), model.spec.vector_size
    for key, fresh in model.state_dict().items():
        if key not in weights or weights[key].dim() != fresh.dim():
            continue
        growth = [new - old for old, new in zip(weights[key].shape, fresh.shape, strict=True)]
        if sorted(growth) == [*[0] * (len(growth) - 1), size - len(kept)]:
            axis = growth.index(size - len(kept))
            wider = fresh.clone() if key.startswith("normaliser.") else torch.zeros_like(fresh)
            places = torch.tensor([*kept, *range(size, fresh.shape[axis])])  # an input begins with the observation
            weights[key] = wider.index_copy(axis, places, weights[key].to(wider.dtype))
    return weights


def _has_chosen_alpha(model: Algorithm, trained_with: dict[str, Any], typed: Collection[str]) -> bool:
    settings = model.settings
    if not hasattr(settings, "alpha"):
        return False
    is_in_a_preset = bool(settings.changed("alpha")) and settings.alpha != trained_with.get("alpha")
    return "algo.alpha" in typed or is_in_a_preset or not getattr(settings, "learn_alpha", True)


def _learns(child: str, network: nn.Module) -> bool:
    return child.endswith("_target") or bool([*network.buffers()]) or any(x.requires_grad for x in network.parameters())


def _load(network: nn.Module, offered: dict[str, Any]) -> bool:
    """A network that reads the policy's encoder holds only a part of one."""
    own = network.state_dict()
    offered = {key: x for key, x in offered.items() if key in own or not key.startswith(ENCODER)}
    theirs, ours = ({key: x.shape for key, x in side.items() if key != "rescaling"} for side in (offered, own))
    if theirs == ours:
        network.load_state_dict(offered)
    return theirs == ours

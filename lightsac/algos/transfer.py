"""Starting a run from another run's weights and normaliser."""

from typing import Any

from torch import nn

from lightsac.algos.base import Algorithm
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.nets.stored import weights_under
from lightsac.settings.algo import AlgorithmSettings

# What a policy's weights mean depends on these, so a run inherits them.
POLICY_SHAPE = (
    *("hidden", "policy_hidden", "activation", "trunk", "encoder", "frames", "memory", "memory_size"),
    *("log_std", "log_std_range"),
)
INPUT_SCALING = ("normalize_observations", "observation_clip")


def transfer(source: dict[str, Any], model: Algorithm, name: str, same_bounds: bool = True) -> list[str]:
    """Copies every network that has the same name and shape. Returns the names of those that have not."""
    spec = Spec.from_dict(source["hyper_parameters"]["spec"])
    spec.require_same(model.spec, f"init_from={name}", "this task", "Use the same task.", same_bounds)
    if (spec.normalize, spec.images) != (model.spec.normalize, model.spec.images):
        raise UserError(f"init_from={name} scaled its observations in another way. Use the same env.wrappers.")
    ours = policy_settings(model.settings.model_dump(mode="json"))
    for key, before in policy_settings(source["hyper_parameters"]).items():
        if before != ours[key]:
            raise UserError(f"init_from={name} was trained with {key}={before}, not {ours[key]}. Use the same value.")
    forms = source["lightsac"]["policy"].get("form", "custom"), getattr(model.policy, "form", "custom")
    if forms[0] != forms[1]:
        raise UserError(
            f"init_from={name} has a {forms[0]} policy, and {type(model).__name__} needs a "
            f"{forms[1]} one. SAC, CQL, Cal-QL, MME and DEMME-SAC can start from each other."
        )
    networks = {child: network for child, network in model.named_children() if _learns(child, network)}
    left_out = [child for child, network in networks.items() if not _load(network, weights_under(child, source))]
    for child in [child for child in left_out if child.removesuffix("_target") not in left_out]:
        if (followed := networks.get(child.removesuffix("_target"))) and _load(networks[child], followed.state_dict()):
            left_out.remove(child)
    for child, weight in model.named_parameters(recurse=False):
        if (offered := source["state_dict"].get(child)) is not None and offered.shape == weight.shape:
            weight.data.copy_(offered)
        else:
            left_out.append(child)
    model.clock.inherited = source["lightsac"]["updates"] + source["lightsac"]["inherited_updates"]
    return left_out


def policy_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """By their dotted keys. One that an earlier format lacks has its default."""
    defaults = AlgorithmSettings().model_dump(mode="json")
    net = {f"net.{key}": (defaults["net"] | settings["net"])[key] for key in POLICY_SHAPE}
    return net | {f"algo.{key}": (defaults | settings)[key] for key in INPUT_SCALING}


def _learns(child: str, network: nn.Module) -> bool:
    """A fixed temperature keeps its setting."""
    return child.endswith("_target") or bool([*network.buffers()]) or any(x.requires_grad for x in network.parameters())


def _load(network: nn.Module, offered: dict[str, Any]) -> bool:
    fits = {key: x.shape for key, x in offered.items()} == {key: x.shape for key, x in network.state_dict().items()}
    if fits:
        network.load_state_dict(offered)
    return fits

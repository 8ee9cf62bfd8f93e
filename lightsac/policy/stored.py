"""How a checkpoint describes its policy, and how that very policy is built again. Loading is strict."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from lightsac.core import randomness
from lightsac.core.errors import UserError
from lightsac.core.spec import Spec
from lightsac.core.targets import NotNamed, find, from_file, name_of
from lightsac.nets.heads import Policy, target_of
from lightsac.nets.normaliser import Normaliser
from lightsac.policy.actor import Actor
from lightsac.settings.net import Net
from lightsac.settings.options import parse


def describe(actor: Actor, algorithm: type) -> dict[str, Any]:
    """Of one seed's actor on the CPU."""
    policy = actor.policy
    about: dict[str, Any] = {"algorithm": name_of(algorithm), "class": name_of(type(policy))}
    about |= {"layers": _foreign_layers(policy), "outputs": _outputs(actor)}
    if not isinstance(policy, Policy) or not hasattr(policy, "net"):
        return about | {"stock": False}
    return about | {"form": policy.form, "net": policy.net.model_dump(mode="json"), "stock": _acts_as_stock(actor)}


def actor_from(checkpoint: dict[str, Any], given: nn.Module | None = None) -> Actor:
    settings, about = checkpoint["hyper_parameters"], checkpoint["lightsac"]["policy"]
    spec, net = Spec.from_dict(settings["spec"]), parse(Net, settings["net"], "net")
    normaliser = normaliser_for(spec, settings)
    normaliser.load_state_dict(weights_under("normaliser", checkpoint))
    weights, problems = weights_under("policy", checkpoint), []
    builders = _builders(spec, settings, about) if given is None else [lambda: target_of(given)]
    refusal = None
    for build in builders:
        try:
            with from_file(), randomness.isolated(0):  # the first weights are thrown away
                policy = build().float().cpu()
            if about["layers"] is not None and _foreign_layers(policy) != about["layers"]:
                raise UserError(f"It was trained with the layers {about['layers']}, not {_foreign_layers(policy)}.")
            policy.load_state_dict(weights)
            actor, before = Actor(spec, net, normaliser, policy), about.get("outputs")
            if before is not None and not torch.allclose(_outputs(actor), before, 1e-3, 1e-3, equal_nan=True):
                raise UserError("With the same weights, it acts differently from the one that was saved.")
        except NotNamed as error:
            refusal = error
        except (UserError, RuntimeError, TypeError) as error:
            problems.append(" ".join(str(error).split()))
        else:
            return actor
    raise refusal or UserError(
        f"The policy of this checkpoint cannot be rebuilt. {problems[0]} Make it in the algorithm's build() as it was "
        "in training, or pass such a module: load_policy(path, policy=module)."
    )


def normaliser_for(spec: Spec, settings: dict[str, Any]) -> Normaliser:
    enabled = settings["normalize_observations"] or spec.normalize
    return Normaliser(spec.vector_size, enabled, settings["observation_clip"])


def weights_under(network: str, checkpoint: dict[str, Any]) -> dict[str, Any]:
    weights, prefix = checkpoint["state_dict"], f"{network}."
    return {key.removeprefix(prefix): x for key, x in weights.items() if key.startswith(prefix)}


def _builders(spec: Spec, settings: dict[str, Any], about: dict[str, Any]) -> Iterator[Callable[[], nn.Module]]:
    def in_its_algorithm() -> nn.Module:
        kind = find(about["algorithm"], "Its algorithm", find("lightsac.Algorithm", "lightsac"))
        takes = inspect.signature(kind).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
        return kind(**{key: x for key, x in (settings | {"spec": spec}).items() if takes_all or key in takes}).policy

    def on_its_own() -> nn.Module:
        kind = find(about["class"], "Its policy", Policy)
        takes = inspect.signature(kind).parameters
        form = {"form": about["form"]} if "form" in takes or about["form"] != "squashed" else {}
        return kind(spec, parse(Net, about["net"], "net"), **form)

    if not about["stock"]:
        yield in_its_algorithm
    # A policy that was altered after it was made differs from what its class alone would build.
    if "net" in about and (about["stock"] is not False or about["class"] != name_of(Policy)):
        yield on_its_own


def _outputs(actor: Actor) -> torch.Tensor:
    """On fixed inputs. They expose a rebuilt policy that has the right weights and computes something else."""
    with randomness.isolated(0), actor.acting():
        return actor.choose(actor.example(8), torch.randn(1, 8, actor.noise_size, dtype=torch.float32))


def _foreign_layers(policy: nn.Module) -> list[str]:
    kinds = (type(module) for module in policy.modules())
    return sorted({x.__name__ for x in kinds if not x.__module__.startswith(("lightsac.", "torch.nn.modules.cont"))})


def _acts_as_stock(actor: Actor) -> bool:
    """If so, the checkpoint loads without the code of its algorithm."""
    policy: Any = actor.policy
    if type(policy) is not Policy:
        return False
    with randomness.isolated(0), torch.no_grad():
        stock = Policy(actor.spec, policy.net, policy.form).eval()
        try:
            stock.load_state_dict(policy.state_dict())
        except RuntimeError:
            return False
        example, noise = actor.example(16), torch.randn(1, 16, actor.spec.action_size)
        ours, theirs = (x(example).choose(noise) for x in (policy, stock))
    return torch.allclose(ours, theirs, rtol=0, atol=0, equal_nan=True)

"""The settings that a model's maker has left open. They follow its spaces, its job, or the checkpoint that it loads."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from lightsac.core.targets import is_built_in
from lightsac.nets.temperature import Temperature
from lightsac.policy import stored
from lightsac.settings import job

if TYPE_CHECKING:
    from lightsac.algos.base import Algorithm


def follow_spaces(model: "Algorithm") -> dict[str, Any]:
    """Before the networks are made. Returns the `net.` keys that it has settled."""
    _take(model, job.for_spaces(model.settings, model.settings.model_fields_set, model.spec))
    net, on_policy = model.settings.net, hasattr(model.settings, "rollout")
    net.require_effect(model.spec, on_policy)
    settled = net.for_images(model.spec, on_policy)
    settled |= job.net_for_spaces(model.settings, net.model_fields_set, model.spec)
    if on_policy and "log_std" not in net.model_fields_set:
        settled["log_std"] = net.log_std
    _take_net(model, settled)
    return settled


def follow_job(model: "Algorithm", given: job.Job, has_new_weights: bool) -> None:
    # A subclass may not expect n-step returns, and loaded weights expect the inputs that they were trained on.
    given = replace(given, is_plain=given.is_plain and is_built_in(type(model)) and has_new_weights)
    chosen = job.algorithm_settings(model.settings_of(0), model.settings.model_fields_set, given)
    _take(model, chosen)
    if "alpha" in chosen:
        model.get_submodule("temperature").start_at(chosen["alpha"])  # type: ignore[operator]


def follow_checkpoint(model: "Algorithm", saved: dict[str, Any], net_keys: list[str]) -> bool:
    """The model goes on as its checkpoint began. Returns whether its networks must be made anew for that."""
    _take(model, job.kept_from(saved, model.settings))
    if "observation_clip" not in model.settings.model_fields_set:  # the weights were learned behind the stored one
        model.normaliser.clip = saved["observation_clip"]
        model.settings = model.settings.model_copy(update={"observation_clip": model.normaliser.clip})
    built = model.settings.net
    _take_net(model, {key: saved["net"][key] for key in net_keys if key in saved["net"]})
    return model.settings.net.model_copy(update={"augment": built.augment}) != built


def keep_chosen_alpha(model: "Algorithm", checkpoint: dict[str, Any]) -> None:
    """A temperature that the user has set anew, or has now fixed, comes before the checkpoint's."""
    settings, saved = model.settings_of(0), checkpoint["hyper_parameters"]
    is_set_anew = "alpha" in settings.model_fields_set and settings.alpha != saved.get("alpha")
    is_now_fixed = saved.get("learn_alpha") and not getattr(settings, "learn_alpha", True)
    if is_set_anew or is_now_fixed:
        for key in checkpoint.keys() & {"state_dict", "current_model_state"}:  # the second under weight averaging
            checkpoint[key].update(first_temperatures(model))


def first_temperatures(model: nn.Module) -> dict[str, Tensor]:
    found = {name: layer for name, layer in model.named_modules() if isinstance(layer, Temperature)}
    return {f"{name}.log_alpha": torch.full_like(x.log_alpha, x.first_log_alpha) for name, x in found.items()}


def _take(model: "Algorithm", values: dict[str, Any]) -> None:
    """In place of defaults. They still do not count as the user's."""
    model.settings = model.Settings.model_construct(model.settings.model_fields_set, **dict(model.settings) | values)
    model.hparams.update(values)
    if "normalize_observations" in values:
        model.normaliser.enabled = stored.normaliser_for(model.spec, dict(model.settings)).enabled


def _take_net(model: "Algorithm", values: dict[str, Any]) -> None:
    changed = dict(model.settings) | {"net": model.settings.net.model_copy(update=values)}
    model.settings = model.Settings.model_construct(model.settings.model_fields_set, **changed)

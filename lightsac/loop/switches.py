"""Layers that a callback has frozen, thawed or put in another mode. They stay so when the run resumes."""

from torch import nn

Changes = dict[str, dict[str, bool]]


class Switches:
    """Only what changed during `fit` is kept, so what a user sets on a new model before resuming stands too."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.at_start = self.latest = self._read()

    def note(self) -> None:
        """Not during validation, for which Lightning puts every layer in eval mode."""
        self.latest = self._read()

    def changes(self) -> Changes:
        return {
            kind: {name: flag for name, flag in flags.items() if self.at_start[kind].get(name) != flag}
            for kind, flags in self.latest.items()
        }

    def restore(self, changes: Changes) -> None:
        for name, weight in self.model.named_parameters():
            weight.requires_grad_(changes.get("learns", {}).get(name, weight.requires_grad))
        for name, module in self.model.named_modules():
            module.training = changes.get("training", {}).get(name, module.training)

    def _read(self) -> Changes:
        return {
            "learns": {name: weight.requires_grad for name, weight in self.model.named_parameters()},
            "training": {name: module.training for name, module in self.model.named_modules()},
        }

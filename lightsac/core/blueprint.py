"""A module that a program has made, as text from which any process can make one like it.

The text holds each layer's class, its plain attributes and the shapes of its tensors. Reading it calls nothing.
"""

import ast
import base64
import zlib
from typing import Any

import torch
from torch import Tensor, nn

from lightsac.core.errors import UserError
from lightsac.core.targets import find, name_of

WEIGHTS: dict[str, dict[str, Tensor]] = {}  # of the modules that were given in this process, by their text
BUILT_IN = vars(nn.Module()).keys() - {"training"}
FIX = (
    "A module may use only its layers, parameters, buffers and plain values. For any other, write a class that makes "
    "it from its input's shape, and give that class as net.encoder."
)


def target_for(module: nn.Module) -> dict[str, str]:
    """What stands for it as `net.encoder`."""
    if len([*module.parameters()]) < len([*module.named_parameters(remove_duplicate=False)]):
        raise UserError(f"net.encoder holds the same weights twice, which a checkpoint would part. {FIX}")
    layers = base64.b32encode(zlib.compress(repr(_described(module, "net.encoder")).encode())).decode().rstrip("=")
    tensors = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    WEIGHTS[layers] = {name: x.detach().to("cpu", copy=True) for name, x in tensors}
    return {"_target_": "lightsac.nets.pretrained.Given", "layers": layers}


def rebuilt(layers: str) -> nn.Module:
    """With zeros for weights."""
    padding = "=" * (-len(layers) % 8)
    return _made(ast.literal_eval(zlib.decompress(base64.b32decode(layers + padding)).decode()))


def _described(module: nn.Module, path: str) -> dict[str, Any]:
    """Other attributes are left out. Most served only to make the module, and using one fails at once."""
    own = {key: x for key, x in vars(module).items() if key not in BUILT_IN}
    attributes = {key: x for key, x in own.items() if _is_plain(x)}
    is_patched = any(hasattr(type(module), key) for key in own.keys() - attributes.keys())
    if is_patched or module._forward_hooks or module._forward_pre_hooks:
        raise UserError(f"{path} has a hook or a replaced method, which a checkpoint cannot hold. {FIX}")
    return {
        "class": name_of(type(module)),
        "attributes": attributes,
        "parameters": {key: _outline(x) for key, x in module._parameters.items()},
        "buffers": {key: _outline(x) for key, x in module._buffers.items()},
        "layers": {key: None if x is None else _described(x, f"{path}.{key}") for key, x in module._modules.items()},
    }


def _made(about: dict[str, Any]) -> nn.Module:
    module = object.__new__(find(about["class"], "net.encoder", nn.Module))
    nn.Module.__init__(module)
    vars(module).update(about["attributes"])
    for key, outline in about["parameters"].items():
        module._parameters[key] = outline and nn.Parameter(_zeros(outline), outline["learns"])
    for key, outline in about["buffers"].items():
        module._buffers[key] = outline and _zeros(outline)
    for key, layer in about["layers"].items():
        module._modules[key] = layer and _made(layer)
    return module


def _outline(x: Tensor | None) -> dict[str, Any] | None:
    if x is None:
        return None
    return {"shape": tuple(x.shape), "dtype": str(x.dtype).removeprefix("torch."), "learns": x.requires_grad}


def _zeros(outline: dict[str, Any]) -> Tensor:
    return torch.zeros(outline["shape"], dtype=getattr(torch, outline["dtype"]))


def _is_plain(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError, TypeError):
        return False

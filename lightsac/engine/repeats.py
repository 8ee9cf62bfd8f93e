"""A pass of the compiler that computes a repeated matrix product once. So each loss can run the policy for itself."""

from typing import Any

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass, get_hash_for_files
from torch.fx import Graph, Node
from torch.fx.node import map_arg

PRODUCTS = ("aten::bmm", "aten::baddbmm", "lightsac::onednn_product")


class SharedProducts(CustomGraphPass):
    """It sees the graph once no operation changes a tensor in place, so that equal arguments give equal values."""

    def __call__(self, graph: Graph) -> None:
        first_with: dict[str, Node] = {}
        original: dict[Node, Node] = {}  # the first node with the same value
        for node in graph.nodes:
            original[node] = node
            if _depends_only_on_arguments(node):
                call = repr((node.target, map_arg((node.args, node.kwargs), original.__getitem__)))
                original[node] = first_with.setdefault(call, node)
                if original[node] is not node and node.target.name() in PRODUCTS:
                    node.replace_all_uses_with(original[node])
        graph.eliminate_dead_code()

    def uuid(self) -> Any:
        return get_hash_for_files((__file__,))


def _depends_only_on_arguments(node: Node) -> bool:
    target = node.target
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable or "empty" in target.name():
        return False
    is_known = target.namespace in ("aten", "prims", "lightsac")
    return is_known and torch.Tag.nondeterministic_seeded not in target.tags

"""From a log's rows to the tensors of a spec."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from lightsac.core import tree
from lightsac.core.batch import Observation
from lightsac.core.codec import Codec, leaf_of, nest
from lightsac.core.spec import MASK_KEY, Spec, without_mask
from lightsac.datasets.log import Log
from lightsac.datasets.readers.nested import take_rows
from lightsac.policy.translation import Translation


class Encoder:
    """`as_read` is the log's own codec."""

    def __init__(self, log: Log, as_read: Codec, spec: Spec) -> None:
        self.log, self.as_read, self.spec, self.codec = log, as_read, spec, Codec(spec)
        self.observed = Translation(as_read.spec, spec, "observation")
        self.acted = Translation(as_read.spec, spec, "action")
        self.row_bytes = 8 * spec.vector_size + 2 * int(np.prod(spec.image_shape)) + 128
        self.action_bytes = 4 * spec.action_size  # choices are one-hot

    def observations(self, nested: Any, rows: np.ndarray) -> Observation:
        return self._encoded(take_rows(nested, rows))

    def without_images(self, nested: Any, rows: np.ndarray) -> Observation:
        """No frame is read."""
        return self._encoded(self._either(nested, rows, images=False))._replace(image=None)

    def images(self, nested: Any, rows: np.ndarray) -> Tensor:
        """Nothing else is read."""
        image = self._encoded(self._either(nested, rows, images=True)).image
        assert image is not None
        return image

    def actions(self, rows: np.ndarray) -> Tensor:
        nested = take_rows(self.log.action, rows)
        leaves = [leaf_of(nested, part, "action") for part in self.as_read.spec.actions]
        actions = self.codec.encode_actions(nest(self.spec.actions, self.acted(leaves)))
        return actions.where(actions.isinf(), actions.clamp(-1, 1))  # an infinite one is refused, not clipped

    def _encoded(self, nested: Any) -> Observation:
        leaves, mask = self.as_read.split(nested)
        return self.codec.encode(self.observed(leaves), mask)

    def _either(self, nested: Any, rows: np.ndarray, images: bool) -> Any:
        """Those rows of the images, or of all else, and no row of the others."""
        inputs = without_mask(nested) if isinstance(nested, Mapping) and MASK_KEY in nested else nested
        arrays = dict(tree.leaves(inputs))
        cameras = {id(arrays[part.path]) for part in self.as_read.spec.images}
        return tree.map_leaves(lambda x: x[rows if (id(x) in cameras) == images else rows[:0]], nested)

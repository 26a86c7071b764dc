"""Where each layer's weights lie in the flat vector."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Layout:
    """The variables of a network, end to end: (layer name, variable name, shape) for each."""

    variables: tuple[tuple[str, str, tuple[int, ...]], ...]

    @classmethod
    def of(cls, model: Any) -> "Layout":
        """The layout of `model.trainable_variables`."""
        owner = {id(each): layer.name for layer in model.layers for each in layer.weights}
        return cls(
            tuple(
                (owner.get(id(each), model.name), each.name, tuple(each.shape))
                for each in model.trainable_variables
            )
        )

    @cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for _, _, shape in self.variables]

    @cached_property
    def size(self) -> int:
        return sum(self.sizes)

    @cached_property
    def slices(self) -> tuple[dict[str, slice], dict[str, slice]]:
        """Slices of the vector by layer, and by tensor."""
        layers: dict[str, slice] = {}
        tensors: dict[str, slice] = {}
        start = 0
        for (layer, name, _), size in zip(self.variables, self.sizes, strict=True):
            layers[layer] = slice(layers[layer].start if layer in layers else start, start + size)
            path = f"{layer}/{name}"
            tensors[f"{path}_{len(tensors)}" if path in tensors else path] = slice(
                start, start + size
            )
            start += size
        return layers, tensors

    @cached_property
    def layers(self) -> dict[str, slice]:
        return self.slices[0]

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views of a flat vector, one in the shape of each variable."""
        parts = self.slices[1].values()
        return [
            vector[part].reshape(shape)
            for part, (_, _, shape) in zip(parts, self.variables, strict=True)
        ]


def flatten(tensors: Sequence[Any]) -> np.ndarray:
    """Lay tensors end to end in one float32 vector."""
    return np.concatenate([np.asarray(each).ravel() for each in tensors], dtype=np.float32)

"""Scale observations by a running mean and deviation that all workers share."""

from typing import NamedTuple

import numpy as np

LIMIT = np.float32(10)  # standard deviations; keeps a first visit to a rare state from exploding


class Scaling(NamedTuple):
    mean: np.ndarray
    scale: np.ndarray  # 1 / standard deviation

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum((observations - self.mean) * self.scale, -LIMIT), LIMIT)


def moments_of(observations: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares, which workers can simply add up."""
    flat = observations.reshape(len(observations), -1).astype(np.float64)
    return np.stack([np.full(flat.shape[1], len(flat)), flat.sum(0), (flat * flat).sum(0)])


def scaling_from(moments: np.ndarray, shape: tuple[int, ...]) -> Scaling:
    """One imagined sample of mean 0 and variance 1 starts them off."""
    count, total, squares = moments
    mean = total / (count + 1)
    variance = np.maximum((squares + 1) / (count + 1) - mean * mean, 1e-12)
    return Scaling(mean.astype("f").reshape(shape), (variance**-0.5).astype("f").reshape(shape))

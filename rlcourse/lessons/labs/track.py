"""The environments that a lab's agent trains on. This file is copied into the student's script."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np


class Track:
    """`n` environments, `envs`, that share a count of `steps` and a list of episodes' `returns`.

    The agent is paid a tenth of each reward, so that values stay near the size of a new network's
    outputs. `returns` are the true ones.
    """

    def __init__(self, make_env: Callable[[], Any], n: int, seed: int, goal: float, limit: int):
        self.goal, self.limit = goal, limit
        self.steps, self.told = 0, (0, 0)
        self.returns: list[float] = []
        self.envs = [Lane(make_env(), self) for _ in range(n)]
        for i, env in enumerate(self.envs):
            env.reset(seed=n * seed + i)  # later resets go on from this seed

    @property
    def solved(self) -> bool:
        """Whether the latest 20 episodes average the goal."""
        return sum(self.returns[-20:]) / 20 >= self.goal and len(self.returns) >= 20

    @property
    def finished(self) -> bool:
        return self.solved or self.steps >= self.limit

    def news(self) -> tuple[int, list[float]]:
        """The number of steps, and the returns, since this was last asked."""
        (steps, episodes), self.told = self.told, (self.steps, len(self.returns))
        return self.steps - steps, self.returns[episodes:]


class Lane(gym.Wrapper):
    """One of a track's environments."""

    def __init__(self, env: Any, track: Track):
        super().__init__(env)
        self.track, self.total, self.over = track, 0.0, False

    def reset(self, **options: Any) -> Any:
        self.total, self.over = 0.0, False
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        if self.over:
            raise gym.error.ResetNeeded("step was called after the episode's end. Call reset.")
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.track.steps += 1
        self.total, self.over = self.total + float(reward), terminated or truncated
        if self.over:
            self.track.returns.append(self.total)
        return observation, 0.1 * float(reward), terminated, truncated, info


def greedy_returns(network: Any, make_env: Callable[[], Any], episodes: int = 100) -> np.ndarray:
    """The returns of new episodes, in which the agent always takes its best-rated action."""
    envs = [make_env() for _ in range(episodes)]
    seen = np.array([env.reset(seed=10**6 + i)[0] for i, env in enumerate(envs)], np.float32)
    totals, playing = np.zeros(episodes), set(range(episodes))
    while playing:
        outputs = network.predict_on_batch(seen)
        scores = outputs[0] if isinstance(outputs, list | tuple) else outputs
        if isinstance(envs[0].action_space, gym.spaces.Discrete):
            actions = scores.argmax(axis=1)
        else:
            actions = scores[:, : scores.shape[1] // 2]  # the Gaussians' means
        for i in sorted(playing):
            seen[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            totals[i] += reward
            if terminated or truncated:
                playing.remove(i)
    return totals

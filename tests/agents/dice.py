"""Small random decision processes whose expectations can be taken exactly, in two ways.

`Process` works them out from its tables. `Dealt` plays one episode for each way that the dice can
fall, so a sum over all that an agent makes of those episodes has no sampling error.
"""

import itertools

import gymnasium as gym
import numpy as np
from scipy.special import softmax

STATES, ACTIONS, OUTCOMES, FACES = 4, 2, 2, 3
END = STATES


class Process:
    """Each action has two equally likely outcomes, with a reward and a next state or the end.

    With a `limit`, states can recur and episodes are truncated. Without, play only moves on to
    later states, so every episode ends within four steps. A die of three faces picks the action.
    """

    def __init__(self, seed, limit=None):
        rng, shape = np.random.default_rng(seed), (STATES, ACTIONS, OUTCOMES)
        self.rng, self.limit, self.longest = rng, limit, limit or STATES
        lowest = 0 if limit else np.arange(1, STATES + 1)[:, None, None]
        self.after = rng.integers(lowest, END + 1, shape)
        self.after[:-1, 0, 0] = np.arange(1, STATES)  # every state can be reached,
        self.after[0, 0, 1] = END  # and episodes have unequal lengths
        self.rewards = rng.normal(0, 2, shape)
        self.left_faces = rng.integers(1, FACES, STATES)
        self.policy = np.stack([self.left_faces, FACES - self.left_faces], axis=1) / FACES
        self.moves = (self.after[..., None] == np.arange(STATES)).mean(axis=2)  # (s, a, s')

    def q(self, policy, discount):
        """The policy's action values, as if there were no time limit."""
        flow = np.einsum("sa,san->sn", policy, self.moves)
        paid = self.rewards.mean(axis=2)
        values = np.linalg.solve(np.eye(STATES) - discount * flow, (policy * paid).sum(axis=1))
        return paid + discount * self.moves @ values

    def best_q(self, discount):
        choices = itertools.product(np.eye(ACTIONS), repeat=STATES)
        return np.max([self.q(np.array(each), discount) for each in choices], axis=0)

    def visits(self, policy):
        """(step, state): the probability of being there."""
        flow = np.einsum("sa,san->sn", policy, self.moves)
        return np.array([np.linalg.matrix_power(flow, t)[0] for t in range(self.longest)])

    def mean_return(self, policy):
        return self.visits(policy).sum(axis=0) @ (policy * self.rewards.mean(axis=2)).sum(axis=1)


def slope(function, policy):
    """The gradient of function(policy) with respect to the logits, by central differences."""
    nudges = 1e-5 * np.eye(policy.size).reshape(-1, *policy.shape)
    up, down = ([function(softmax(np.log(policy) + s * n, 1)) for n in nudges] for s in (1, -1))
    return (np.subtract(up, down) / 2e-5).reshape(policy.shape)


class Dealt(gym.Env):
    """Each episode takes the next fall of the dice. `action()` is what its policy's die says."""

    observation_space = gym.spaces.Box(0, 1, (STATES,))
    action_space = gym.spaces.Discrete(ACTIONS)

    def __init__(self, process):
        throws = list(itertools.product(range(FACES), range(OUTCOMES)))
        self.falls = list(itertools.product(throws, repeat=process.longest))
        self.process, self.episodes = process, len(self.falls)
        self.steps = 0
        for _ in range(self.episodes):  # count the steps of one whole deal
            self.reset()
            while not any(self.step(self.action())[2:4]):
                pass
            self.steps += self.t

    def reset(self, *, seed=None, options=None):
        self.falls.append(self.falls.pop(0))
        self.state = self.t = 0
        return np.eye(STATES, dtype="f")[0], {}

    def action(self):
        return int(self.falls[-1][self.t][0] >= self.process.left_faces[self.state])

    def step(self, action):
        where = self.state, action, self.falls[-1][self.t][1]
        after, reward = self.process.after[where], self.process.rewards[where]
        self.t += 1
        if after != END:  # the last observation is a real state, so bootstrapping from it shows
            self.state = after
        cut = after != END and self.t == self.process.limit
        return np.eye(STATES, dtype="f")[self.state], reward, after == END, cut, {}

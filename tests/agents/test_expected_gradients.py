"""Is an agent's mean gradient the true one, and do its values come to rest at the true ones?

The networks are tables, so each entry of a gradient belongs to one state and action.
"""

import copy
import dataclasses
import functools

import gymnasium as gym
import keras
import numpy as np
import pytest
from scipy.special import entr, softmax

import rlcourse as rl
from rlcourse.lessons.l12_bugs.bugs import Case7
from rlcourse.networks.differentiation import Differentiator
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Task
from rlcourse.update.replay import Draw
from rlcourse.update.worker import arrays_of
from tests.agents.exact_processes import ACTIONS, STATES, Enumerated, Process, exact_gradient
from tests.toys import train

TASK = Task((STATES,), "float32", ACTIONS)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
SEEDS = [0, *map(slow, range(1, 20))]
each_process = pytest.mark.parametrize("seed", SEEDS)
exactly = functools.partial(pytest.approx, abs=2e-4)


def tables(*sizes, recurrent=False):
    def network(shape, actions):
        seen = keras.Input((None, *shape) if recurrent else shape)
        heads = [keras.layers.Dense(size, use_bias=False)(seen) for size in sizes]
        if not recurrent:
            return keras.Model(seen, heads if len(heads) > 1 else heads[0])
        state = keras.Input((1,))  # never used: these processes need no memory
        return keras.Model([seen, state], [*heads, keras.layers.Identity()(state)])

    return network


Q, POLICY_AND_VALUE, POLICY_AND_Q = tables(ACTIONS), tables(ACTIONS, 1), tables(ACTIONS, ACTIONS)
RECURRENT_Q = tables(ACTIONS, recurrent=True)
compiled = functools.cache(lambda agent: Differentiator(agent, TASK))


def flat(*heads):
    return np.concatenate([np.ravel(each) for each in heads]).astype("f")


def enumerating_actor(agent, env, weights):
    """An actor that takes the environment's own actions, through all its episodes."""
    twin = copy.copy(agent)
    vars(twin)["act"] = lambda scores, actor: env.action()
    actor = Actor(twin, compiled(agent).network, env, np.random.default_rng(0))
    actor.load(weights)
    actor.steps_left = env.steps
    return actor


def per_episode(agent, env, batches, weights, lagging=None):
    """Each loss's gradient, summed over the batches, for each episode: {loss: [table, ...]}."""
    differentiator = compiled(agent)
    lagging = weights if lagging is None else lagging
    total = sum(differentiator(weights, lagging, batch)[1].astype(float) for batch in batches)
    split = differentiator.network.layout.split
    return dict(zip(differentiator.names, map(split, total / env.episodes), strict=True))


def played(agent, process, weights, before_each=lambda actor: None):
    """The mean gradient of an episode's own batches."""
    actor = enumerating_actor(agent, env := Enumerated(process), weights)

    def batches():
        while actor.steps_left > 0:
            before_each(actor)
            yield from actor.agent.batches(actor)

    return per_episode(agent, env, batches(), weights)


def replayed(agent, env, acting, *weights, together=False):
    """The same over every sample from the agent's replay buffer, once it holds every episode.

    Each draw is a batch, or they are one batch `together`: a mean over a batch's real steps has
    another bias in a small batch than in a large one.
    """
    actor = enumerating_actor(agent, env, acting)
    while actor.steps_left > 0:
        list(actor.agent.batches(actor))
    replay = actor.replay_buffer
    steps = np.flatnonzero(replay.ring["is_step"])
    assert len(steps) == env.steps

    def draw_at(row):
        """What the agent yields if the replay's choice, which is uniform, falls on this step."""
        replay.draw = lambda count, length, rng, ends_only=False: Draw(
            np.array([row]), length, replay.rows, ends_only
        )
        return next(each for each in actor.agent.batches(actor) if isinstance(each, Draw))

    last = enumerating_actor(agent, Enumerated(env.process), acting).rollout(1)
    actor.rollout, replay.add = lambda length: last, lambda *_, **__: None  # nothing more is stored
    actor.rollouts, vars(actor.agent)["warm_up"] = lambda steps: [], 1
    draws = [draw_at(row) for row in steps]
    if together:
        draws = [draws[0]._replace(starts=np.concatenate([each.starts for each in draws]))]
    batches = [arrays_of(each, replay) for each in draws] * (len(steps) if together else 1)
    return [per_episode(agent, env, batches, *each) for each in weights]


def true_gradient(process, policy, weighting, q, entropy_weight=0.0):
    """The policy gradient theorem's sum over states, with the states' weights held fixed."""
    return exact_gradient(
        lambda p: weighting @ (p * q + entropy_weight * entr(p)).sum(axis=1), policy
    )


# Whole episodes with no discount: the gradient of the mean return itself, whatever the critic says.

PLAIN = {"discount": 1.0, "reward_scale": 1.0, "entropy_weight": 0.0}
NO_REPLAY = {"replay_ratio": 0, "delta": None, "network": POLICY_AND_Q}


def a3c_against_exact(agent, seed):
    process = Process(seed)
    policy, critic = process.policy, process.rng.normal(size=STATES)
    found = played(agent, process, flat(np.log(policy), critic))
    errors = critic - (policy * process.q(policy, 1)).sum(axis=1)
    return (
        flat(found["policy"][0], found["value"][1]) * agent.rollout,
        flat(
            -exact_gradient(process.mean_return, policy),
            process.visits(policy).sum(axis=0) * errors,
        ),
    )


@each_process
def test_a3c_follows_the_gradient_of_the_mean_return(seed):
    found, exact = a3c_against_exact(rl.A3C(rollout=5, network=POLICY_AND_VALUE, **PLAIN), seed)
    assert found == exactly(exact)


@each_process
def test_dividing_by_a_rollouts_own_length_points_elsewhere(seed):
    found, exact = a3c_against_exact(Case7(rollout=5, network=POLICY_AND_VALUE, **PLAIN), seed)
    assert found / np.linalg.norm(found) != pytest.approx(exact / np.linalg.norm(exact), abs=0.02)


@each_process
def test_acer_follows_the_gradient_of_the_mean_return(seed):
    process, agent = Process(seed), rl.ACER(rollout=5, **PLAIN, **NO_REPLAY)
    policy, critic = process.policy, process.rng.normal(size=(STATES, ACTIONS))
    found = played(agent, process, flat(np.log(policy), critic))
    assert found["policy"][0] * agent.rollout == exactly(
        -exact_gradient(process.mean_return, policy)
    )
    taken = process.visits(policy).sum(axis=0)[:, None] * policy
    assert found["value"][1] * agent.rollout == exactly(taken * (critic - process.q(policy, 1)))


@each_process
@pytest.mark.parametrize("limit", [None, 3])
def test_reinforce_follows_the_gradient_of_the_return_up_to_the_time_limit(limit, seed):
    process, agent = Process(seed, limit), rl.Reinforce(discount=1.0, network=Q)
    earlier = process.rng.normal(0, 3, agent.max_length)  # any baseline will do

    def remember(actor):
        actor.memory["baseline"] = earlier.copy()

    found = played(agent, process, flat(np.log(process.policy)), remember)
    assert found["policy"][0] == exactly(-exact_gradient(process.mean_return, process.policy))


# Time limits, short rollouts and a discount: an exact critic stays, and gives the exact gradient.

SCALE, BONUS = 0.5, 0.3
CUT = {"discount": 0.8, "reward_scale": SCALE, "entropy_weight": BONUS}


def cut_process(seed):
    """With the exact Q, in the agent's units, and the exact gradient for one episode."""
    process = Process(seed, limit=3)
    policy, q = process.policy, SCALE * process.q(process.policy, 0.8)
    return process, q, true_gradient(process, policy, process.visits(policy).sum(axis=0), q, BONUS)


@each_process
@pytest.mark.parametrize(("rollout", "lam"), [(2, 1.0), (5, 0.5)])
def test_a3c_with_an_exact_critic(rollout, lam, seed):
    (process, q, exact) = cut_process(seed)
    agent = rl.A3C(rollout=rollout, lam=lam, network=POLICY_AND_VALUE, **CUT)
    found = played(agent, process, flat(np.log(process.policy), (process.policy * q).sum(axis=1)))
    assert found["policy"][0] * rollout == exactly(-exact)
    assert found["value"][1] == exactly(0)


@each_process
def test_acer_with_an_exact_critic(seed):
    (process, q, exact), agent = cut_process(seed), rl.ACER(rollout=2, **CUT, **NO_REPLAY)
    found = played(agent, process, flat(np.log(process.policy), q))
    assert found["policy"][0] * 2 == exactly(-exact)
    assert found["value"][1] == exactly(0)


@each_process
def test_dppo_has_the_true_direction_and_only_its_length_is_normalised(seed):
    process, q, _ = cut_process(seed)
    policy, values = process.policy, (process.policy * q).sum(axis=1)
    steps, visits = Enumerated(process).steps, process.visits(policy).sum(axis=0)
    settings = CUT | {"entropy_weight": 0.0, "lam": 0.0, "normalise": False, "epochs": 1}
    agent = rl.DPPO(rollout=steps, minibatch=steps, network=POLICY_AND_VALUE, **settings)
    found = played(agent, process, flat(np.log(policy), values))
    errors = SCALE * process.rewards + 0.8 * np.append(values, 0)[process.after]
    errors -= values[:, None, None]
    deviation = np.sqrt(visits @ (policy * (errors**2).mean(axis=2)).sum(axis=1) / visits.sum())
    exact = true_gradient(process, policy, visits, q)
    assert found["policy"][0] * steps * deviation == exactly(-exact)
    assert found["value"][1] * steps == exactly(0)


# The default settings, with nothing but a table for the network.


def default_process(agent, seed, limit=3):
    """With the exact Q, in the agent's units, and the exact gradient for one episode."""
    process = Process(seed, limit)
    policy = process.policy
    q = getattr(agent, "reward_scale", 1) * process.q(policy, agent.discount)
    visits, bonus = process.visits(policy).sum(axis=0), getattr(agent, "entropy_weight", 0)
    return process, q, true_gradient(process, policy, visits, q, bonus)


@each_process
def test_the_default_a3c(seed):
    process, q, exact = default_process(agent := rl.A3C(network=POLICY_AND_VALUE), seed)
    found = played(agent, process, flat(np.log(process.policy), (process.policy * q).sum(axis=1)))
    assert found["policy"][0] * agent.rollout == exactly(-exact)
    assert found["value"][1] * agent.rollout == exactly(0)


@each_process
def test_the_default_reinforce(seed):
    process, _, exact = default_process(agent := rl.Reinforce(network=Q), seed, limit=None)

    def remember(actor):  # episodes come in a fixed order, so earlier ones predict this one
        actor.memory["baseline"] = np.ones(agent.max_length)

    found = played(agent, process, flat(np.log(process.policy)), remember)
    assert found["policy"][0] == exactly(-exact)


@each_process
def test_the_default_acer_from_its_replay(seed):
    """Only the number of batches differs from the defaults. The average policy is the present one,
    and the advantages are small, so the trust region does not bind."""
    agent = rl.ACER(network=POLICY_AND_Q, replay_ratio=30, batch=1, warm_up=10**6)
    process = Process(seed, limit=3)
    policy = softmax(process.rng.normal(0, 0.3, (STATES, ACTIONS)), axis=1)
    process.rewards /= 4
    q = agent.reward_scale * process.q(policy, agent.discount)
    acting, weights = flat(np.log(process.policy), q), flat(np.log(policy), q)
    [found] = replayed(agent, Enumerated(process), acting, [weights])
    traces = np.array([1, 2, 3]) @ process.visits(process.policy)  # that hold each step
    exact = true_gradient(process, policy, traces, q, agent.entropy_weight)
    assert found["policy"][0] * agent.rollout == exactly(-exact)
    assert found["value"][1] * agent.rollout == exactly(0)


@each_process
def test_the_default_dppo_has_the_true_direction(seed):
    """Its one rollout holds every episode. The weights stay as they are for all its epochs."""
    steps = Enumerated(Process(seed, limit=3)).steps
    agent = rl.DPPO(network=POLICY_AND_VALUE, rollout=steps, minibatch=steps)
    process, q, exact = default_process(agent, seed)
    found = played(agent, process, flat(np.log(process.policy), (process.policy * q).sum(axis=1)))
    direction = found["policy"][0] / np.linalg.norm(found["policy"][0])
    assert direction == exactly(-exact / np.linalg.norm(exact))
    assert found["value"][1] * steps == exactly(0)


# Replay


@each_process
@pytest.mark.parametrize("truncation", [10.0, 0.7])
def test_acer_learns_another_policys_values_and_gradient_from_its_replay(truncation, seed):
    process = Process(seed, limit=3)
    policy = softmax(process.rng.normal(size=(STATES, ACTIONS)), axis=1)
    q = SCALE * process.q(policy, 0.8)
    settings = CUT | NO_REPLAY | {"replay_ratio": 30, "warm_up": 10**6, "truncation": truncation}
    acting, weights = flat(np.log(process.policy), q), flat(np.log(policy), q)
    [found] = replayed(
        rl.ACER(rollout=2, batch=1, **settings), Enumerated(process), acting, [weights]
    )
    traces = np.array([1, 2, 2]) @ process.visits(process.policy)  # that hold each step
    assert found["policy"][0] * 2 == exactly(-true_gradient(process, policy, traces, q, BONUS))
    assert found["value"][1] == exactly(0)


def shift_of_the_fixed_point(agent, env, together=False):
    """How far from the best values the mean target is, for each entry that is trained at all."""
    best = flat(env.process.best_q(agent.discount))
    agent = dataclasses.replace(agent, batch=1, warm_up=10**6)
    found = replayed(agent, env, best, [best], [best + 1, best], together=together)
    at_best, above = (each["value"][0] for each in found)
    weight = above - at_best  # the loss is quadratic, so its gradient is weight * (Q - target)
    assert (weight[0] > 0.01).all() and (weight > 1e-3).sum() > 2
    return -at_best[weight > 1e-3] / weight[weight > 1e-3]


@each_process
@pytest.mark.parametrize(
    "agent",
    [
        rl.DQN(discount=0.8, n_steps=1, network=Q),
        slow(rl.DQN(discount=0.8, n_steps=1, network=Q, double=False)),
        rl.DQN(discount=0.8, n_steps=2, network=Q, double=False),
        rl.DQN(network=Q),
        rl.DRQN(network=RECURRENT_Q),
        slow(rl.DRQN(discount=0.8, trace=4, network=RECURRENT_Q)),
        slow(rl.DRQN(discount=0.8, trace=2, network=RECURRENT_Q)),
        rl.DRQN(discount=0.8, trace=2, burn_in=0, network=RECURRENT_Q),
    ],
    ids=[
        *("Double DQN", "DQN", "DQN, two steps", "default DQN", "default DRQN"),
        *("DRQN", "DRQN, short traces", "DRQN, no burn-in"),
    ],
)
@pytest.mark.parametrize("together", [False, True])
def test_q_values_rest_at_the_best_values(agent, together, seed):
    assert shift_of_the_fixed_point(agent, Enumerated(Process(seed, limit=3)), together) == exactly(
        0
    )


@each_process
def test_targets_that_are_not_cut_at_exploration_are_low(seed):
    agent = Uncut(discount=0.8, n_steps=2, network=Q)
    shift = shift_of_the_fixed_point(agent, Enumerated(Process(seed, limit=3)))
    assert shift.max() < 2e-4 and shift.min() < -0.01


@dataclasses.dataclass(frozen=True)
class Uncut(rl.DQN):
    def cut_at_exploration(self, online, batch):
        return batch["mask"], batch["observations"][:, 1], batch["terminated"]


class Sampled(Enumerated):
    """The same process with random outcomes, and states as numbers."""

    observation_space = gym.spaces.Discrete(STATES)

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.sequences.append(self.sequences.pop(self.np_random.integers(len(self.sequences))))
        self.state = self.t = 0
        return 0, {}

    def step(self, action):
        _, *rest = super().step(action)
        return int(self.state), *rest


@each_process
def test_a_table_comes_to_rest_at_the_best_values(seed):
    process, anything = Process(seed, limit=4), rl.epsilon_greedy(1.0)
    rate = lambda progress: 1 / (2 + 2000 * progress)  # noqa: E731
    run = rl.q_learning(Sampled(process), 60_000, discount=0.5, rate=rate, exploration=anything)
    tried = run.visits > 2000
    assert tried.sum() >= 4
    assert run.q[tried] == pytest.approx(process.best_q(0.5)[tried], abs=0.2)


# From end to end


class Gamble(gym.Env):
    """Stopping pays 0. Gambling pays 1 at once or -3 at the tenth step, each half of the time."""

    observation_space, action_space = gym.spaces.Discrete(10), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        if self.t == 0 and (action == 0 or self.np_random.random() < 0.5):
            return 0, float(action), True, False, {}
        self.t += 1
        return min(self.t, 9), -3.0 * (self.t == 10), self.t == 10, False, {}


@pytest.mark.parametrize("seed", SEEDS[:5])
@pytest.mark.parametrize("agent", [rl.A3C(), slow(rl.ACER(replay_ratio=0))], ids=["A3C", "ACER"])
def test_a_bad_gamble_is_declined_although_losing_takes_longer(agent, seed):
    logits = train(agent, Gamble, 4000, seed=seed, record=False).outputs([0])["policy"][0]
    assert softmax(logits)[0] > 0.9


class Ledge(gym.Env):
    """Four steps forward pay 1. Jumping off pays 0.5 at the start, and costs 10 after that."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        if action == 0:
            return self.t, 0.5 if self.t == 0 else -10.0, True, False, {}
        self.t += 1
        return self.t, float(self.t == 4), self.t == 4, False, {}


@pytest.mark.parametrize("kind", [rl.DQN, slow(rl.DRQN)])
def test_exploration_does_not_lower_the_default_agents_values(kind):
    run = train(kind(), Ledge, 8000, record=False)
    assert run.values([0])[0] == pytest.approx([0.5, run.agent.discount**3], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [rl.DQN, rl.DRQN])
def test_the_gamble_gets_its_true_value(kind, seed):
    agent = kind(discount=1.0, exploration=rl.epsilon_greedy(1.0))
    q = train(agent, Gamble, 20_000, seed=seed, record=False).outputs([0])["q"][0]
    assert q == pytest.approx([0, -1], abs=0.2)  # the replay's own mean has a deviation of 0.04

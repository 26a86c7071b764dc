"""REINFORCE's gradients against formulas in NumPy, its baseline, its buffer, and its learning."""

import gymnasium as gym
import numpy as np
import pytest

import rlcourse as rl
from tests.toys import Counting, train

# With no hidden layer the policy is linear, so its gradient can be written down.
LINEAR = rl.Reinforce(discount=0.9, baseline=False, hidden=())


def real(update, name):
    return update.batch[name][update.batch["mask"] == 1]


def opened(run):
    return [run.update(k) for k in range(run.updates.rows)]


def discounted(rewards, discount):
    tails = [rewards[t:] for t in range(len(rewards))]
    return np.array([tail @ discount ** np.arange(len(tail)) for tail in tails])


def linear_outputs(update, layer, size):
    """The observations with a column of ones for the bias, and the layer's output for them."""
    seen = real(update, "observations")
    inputs = np.column_stack([seen, np.ones(len(seen))])
    return inputs, inputs @ update.weights_read[layer].reshape(-1, size)


@pytest.fixture(scope="module")
def cartpole():
    return train(LINEAR, steps=400, optimizer=rl.SGD(0.01))


def test_the_gradient_is_the_return_times_the_score(cartpole):
    assert cartpole.updates.rows >= 10
    for update in opened(cartpole):
        inputs, logits = linear_outputs(update, cartpole.layout["policy"], 2)
        policy = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        score = np.eye(2)[real(update, "actions")] - policy
        expected = -inputs.T @ (discounted(real(update, "rewards"), 0.9)[:, None] * score)
        np.testing.assert_allclose(update.gradients["policy"], expected.ravel(), 1e-4, 1e-4)


def test_the_weights_wait_for_five_episodes_and_then_take_their_mean(cartpole):
    five = opened(cartpole)[5:10]
    assert [update.status for update in five] == ["buffered"] * 4 + ["applied"]
    assert not any(update.step.any() for update in five[:4])
    mean = np.mean([update.gradients["policy"] for update in five], axis=0)
    np.testing.assert_allclose(five[-1].step, -0.01 * mean, 1e-4, 1e-6)


def test_continuous_actions_follow_the_gaussian_score():
    env = Counting(3, reward=np.sin, action_space=gym.spaces.Box(-1, 1, (2,)))
    run = train(LINEAR, env, 36, optimizer=rl.SGD(0.05))
    update, means, spreads = run.update(-1), run.layout["policy"], run.layout["policy_std"]
    inputs, mean = linear_outputs(update, means, 2)
    std = np.exp(update.weights_read[spreads])
    assert not np.allclose(std, np.exp(run.update(0).weights_read[spreads]))
    z = (real(update, "actions") - mean) / std
    returns = discounted(real(update, "rewards"), 0.9)[:, None]
    gradient = update.gradients["policy"]
    np.testing.assert_allclose(gradient[means], (-inputs.T @ (returns * z / std)).ravel(), 1e-3)
    np.testing.assert_allclose(gradient[spreads], -(returns * (z * z - 1)).sum(axis=0), 1e-3)


def test_the_baseline_is_a_running_mean_of_earlier_episodes_only():
    run = train(
        rl.Reinforce(discount=1.0, hidden=()), lambda: Counting(2, reward=float), 6, rescale=False
    )
    # The rewards are 1, 2 | 3, 4 | 5, 6, and the mean moves a fifth of the way each time.
    returns = np.array([[3, 2], [7, 4], [11, 6]])
    baselines = np.array([[0, 0], [0.6, 0.4], [1.88, 1.12]])
    updates = opened(run)
    np.testing.assert_allclose([real(u, "returns") for u in updates], returns)
    np.testing.assert_allclose([real(u, "advantages") for u in updates], returns - baselines, 1e-6)
    inputs, logits = linear_outputs(updates[2], run.layout["policy"], 2)
    score = np.eye(2)[real(updates[2], "actions")] - np.exp(logits) / np.exp(logits).sum(1)[:, None]
    expected = -inputs.T @ ((returns - baselines)[2][:, None] * score)
    np.testing.assert_allclose(updates[2].gradients["policy"], expected.ravel(), 1e-4, 1e-5)


def test_an_episode_cut_off_by_the_end_of_the_run_is_not_learned_from():
    run = train(LINEAR, Counting(5), 13)
    assert (run.steps, run.updates.rows) == (13, 2)


def test_a_long_episode_is_learned_from_in_pieces():
    run = train(rl.Reinforce(max_length=40, hidden=()), Counting(90), 90)
    assert [len(real(update, "rewards")) for update in opened(run)] == [40, 40, 10]


@pytest.mark.parametrize(
    "setting", [{"discount": 1.5}, {"max_length": 0}, {"hidden": 32}, {"baseline": "none"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        rl.Reinforce(**setting)


@pytest.mark.slow
def test_the_defaults_solve_cartpole():
    runs = (train(rl.Reinforce(), steps=200_000, seed=seed, record=False) for seed in range(10))
    scores = [run.evaluate().mean() for run in runs]
    print("CartPole-v1", np.round(scores))
    assert sum(score >= 475 for score in scores) >= 8, scores

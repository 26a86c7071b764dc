"""Lesson 03: its mathematics, its widget, and each of its claims about learning."""

import gymnasium as gym
import keras
import numpy as np
import pytest

import rlcourse as rl
from rlcourse.lessons.l03_memory import experiments as lesson03
from rlcourse.lessons.l03_memory.exercises import last_frames, loss_mask, lstm_step, window
from rlcourse.lessons.l03_memory.memory import MemoryEpisode
from tests.lessons.claims import about_equal, undetectable
from tests.toys import train

SEEDS = range(5)


def field():
    return gym.make("rlcourse/GridWorld-v0", size=9, partial=True)


def corridor(length=8, frames=1):
    def make():
        env = gym.make("rlcourse/MemoryCorridor-v0", length=length)
        return gym.wrappers.FrameStackObservation(env, frames) if frames > 1 else env

    return make


def test_the_window_is_the_gridworlds_and_is_empty_nearly_a_third_of_the_time():
    env, empty = field().unwrapped, 0
    for seed in range(1000):
        observation, _ = env.reset(seed=seed)
        seen = env.sketch(observation)
        assert window(env.world(), *divmod(env.position, 9)) == seen
        assert observation.any() != (seen == ["...", ".A.", "..."])  # empty is all zeros
        empty += not observation.any()
    assert 270 < empty < 333


@pytest.mark.parametrize("k", [2, 4, 9])
def test_last_frames_is_gymnasiums_stack(k):
    env = corridor(frames=k)()
    stacks = np.array([env.reset(seed=0)[0]] + [env.step(0)[0] for _ in range(7)])
    for t, stack in enumerate(stacks):
        assert np.array_equal(last_frames(stacks[: t + 1, -1], k), stack)


def test_the_seeds_of_the_lessons_two_episodes_give_the_cues_it_names():
    env = corridor()()
    assert [env.reset(seed=seed)[0][:2].tolist() for seed in (1, 0)] == [[1, 0], [0, 1]]


def test_lstm_step_is_keras():
    cell = keras.layers.LSTMCell(3)
    x, h, c = np.random.default_rng(0).normal(size=(3, 1, 3)).astype("f")
    _, theirs = cell(x, [h, c])
    kernel, recurrent, bias = cell.get_weights()
    ours = lstm_step((x @ kernel + h @ recurrent + bias)[0], c[0])
    assert np.allclose(ours, np.array(theirs)[:, 0], atol=1e-5)


def test_loss_mask_by_hand():
    real = np.array([1, 1, 1, 0])
    assert loss_mask(real, False, 2).tolist() == [0, 0, 1, 0]
    assert loss_mask(real, True, 2).tolist() == [1, 1, 1, 0]


def test_lstm_step_by_hand():
    assert np.ravel(lstm_step(np.zeros(4), np.array([2.0]))) == pytest.approx([0.38, 1], abs=0.005)


def test_the_widget_shows_the_state_that_gave_the_q_values():
    run = train(rl.DRQN(dueling=False), field, 10)
    view = MemoryEpisode(run, step=10)
    assert view.caption.startswith("Step 10:")
    with view.changing():
        view.controls["episode"].value = 2
    view.controls["step"].value = 20
    played = run.play(2)
    kernel, bias = run.model.get_layer("q").get_weights()
    assert np.allclose(view.hidden @ kernel + bias, played.outputs[0][:-1], atol=1e-5)
    alone = run.outputs(played.observations[20:21])["q"][0]
    assert np.allclose(view.q_wiped[20], alone, atol=1e-5)
    assert f"Q = {played.outputs[0][20].max():.2f}" in view.caption

    env = field().unwrapped
    env.reset(seed=int(np.random.default_rng(2).integers(2**31)))
    for action in played.actions[:20]:
        env.step(action)
    assert view.axes[0].patches[-1].get_center().tolist() == list(divmod(env.position, 9))[::-1]


def test_the_widget_refuses_what_it_cannot_draw():
    with pytest.raises(ValueError, match="no recurrent Q-network"):
        MemoryEpisode(train(rl.DQN(), field, 10))
    with pytest.raises(ValueError, match="course's own environments"):
        MemoryEpisode(train(rl.DRQN(), "CartPole-v1", 10))


def median_return(agent, env):
    return np.median([train(agent, env, 5000, seed=seed).evaluate(200).mean() for seed in SEEDS])


@pytest.mark.slow
def test_a_stack_must_reach_the_cue():
    assert abs(median_return(rl.DQN(), corridor(frames=4))) < 0.2
    assert median_return(rl.DQN(), corridor(frames=8)) > 0.9


@pytest.mark.slow
def test_a_sequence_must_hold_both_the_cue_and_the_turn():
    assert median_return(rl.DRQN(), corridor(12)) > 0.9
    assert abs(median_return(rl.DRQN(), corridor(13))) < 0.2
    assert median_return(rl.DRQN(trace=13), corridor(13)) > 0.9


@pytest.mark.slow
def test_the_cue_is_typically_held_for_longer_than_in_training():
    runs = [train(rl.DRQN(), corridor(), 5000, seed=seed) for seed in SEEDS]
    assert np.median([run.evaluate(20, env=corridor(128)).mean() for run in runs]) > 0.9


def test_the_answers_read_the_stored_intervals_rightly():
    """These hold of the seeds that a learner sees. The tests below ask what nearly any show."""
    burn_in = rl.stored("burn_in_on_the_partial_gridworld")
    assert undetectable(burn_in.difference("burn-in of 0", "burn-in of 6"), within=1.5)
    gap = rl.stored("memory_on_the_partial_gridworld").difference("DRQN", "DQN")
    assert gap.low > 0 and gap.mean == pytest.approx(3, abs=0.5)


@pytest.fixture(scope="module")
def burn_in():
    return lesson03.burn_in_on_the_partial_gridworld()


@pytest.mark.slow
def test_the_error_of_a_zero_state_fades_within_half_a_sequence(burn_in):
    errors, disagreements = np.zeros(12), []
    for run in burn_in.runs["burn-in of 6"]:
        played = [run.play(seed, frames=False) for seed in range(10)]
        parts = [(p, slice(start, start + 12)) for p in played for start in range(6, 39, 4)]
        true = np.array([p.outputs[0][part] for p, part in parts])
        zero = np.array([run.outputs(p.observations[part])["q"] for p, part in parts])
        errors += np.abs(true - zero).mean(axis=(0, 2))
        disagreements.append(np.mean(true[:, 0].argmax(1) != zero[:, 0].argmax(1)))
    assert errors[:6].sum() > 0.6 * errors.sum() and errors[6] < 0.6 * errors[0], errors
    assert np.mean(disagreements) > 0.2


@pytest.mark.slow
def test_now_and_then_an_agent_walks_back_and_forth(burn_in):
    """Its last ten moves alternate between opposite directions, and collect nothing."""
    runs = [run for variant in burn_in.runs.values() for run in variant]
    played = [run.play(seed, frames=False) for run in runs for seed in range(100)]
    up_and_down, left_and_right = {0, 2}, {1, 3}
    pacing = [
        set(moves := each.actions[-10:]) in (up_and_down, left_and_right)
        and (moves[1:] != moves[:-1]).all()
        and not each.rewards[-10:].any()
        for each in played
    ]
    print(np.reshape(pacing, (-1, 100)).mean(axis=1))
    assert 0 < np.mean(pacing) < 0.3


@pytest.mark.slow
def test_the_burn_in_makes_no_large_difference(burn_in):
    gap = burn_in.difference("burn-in of 0", "burn-in of 6")
    assert about_equal(gap, within=2)


@pytest.mark.slow
def test_memory_helps_but_does_not_solve_the_partial_gridworld(burn_in):
    runs = {
        "DQN": [train(rl.DQN(), field, 40_000, seed=seed, record=False) for seed in SEEDS],
        "DRQN": burn_in.runs["burn-in of 6"],
    }
    result = rl.Comparison.of(runs, lambda run: run.evaluate(100, greedy=False))
    dqn, drqn = (scores.mean() for scores in result.scores.values())
    assert max(dqn, result.references["random"]) < drqn < 0.6 * result.references["nearest goal"]

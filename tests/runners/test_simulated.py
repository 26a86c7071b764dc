"""The simulated runner: who moves when, and what that does to versions and weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlcourse as rl
from rlcourse.update.layout import Layout
from rlcourse.update.recipe import Recipe
from rlcourse.update.server import Server, new_state
from tests import toys

AGENT = rl.A3C(rollout=5, hidden=(4,))


def train(turns, **options):
    """Every rollout is one episode of five steps, so a turn is five steps and one push."""
    return toys.train(AGENT, toys.Counting, 5 * turns, **options)


def pushes_since_own_last(workers):
    last = {}
    for index, worker in enumerate(workers):
        yield index - last.get(worker, -1) - 1
        last[worker] = index


@pytest.mark.parametrize("workers", [1, 2, 5, 64])
def test_in_turn_every_gradient_is_as_stale_as_there_are_other_workers(workers):
    updates = train(3 * workers, workers=workers).updates
    assert updates.worker.tolist() == [*range(workers)] * 3
    assert updates.staleness.tolist() == [*range(workers)] + [workers - 1] * 2 * workers


def test_turns_are_shared_out_by_speed_and_the_slow_worker_is_stalest():
    updates = train(140, runner=rl.Simulated(speeds=[4, 2, 1])).updates
    assert np.bincount(updates.worker) == pytest.approx([80, 40, 20], abs=1)
    means = [updates.staleness[updates.worker == worker].mean() for worker in range(3)]
    assert means == pytest.approx([3 / 4, 5 / 2, 6], abs=0.1)


def test_jitter_spreads_staleness_but_keeps_its_mean():
    updates = train(200, workers=4, runner=rl.Simulated(jitter=0.5)).updates
    later = updates.staleness[4:]
    assert later.min() < 3 < later.max()
    assert later.mean() == pytest.approx(3, abs=0.1)
    assert (np.diff(updates.time_applied) >= 0).all()


def test_an_order_by_hand_repeats_and_sets_the_number_of_workers():
    run = train(7, runner=rl.Simulated(order=[0, 1, 1]))
    assert run.recipe.workers == 2
    assert run.updates.worker.tolist() == [0, 1, 1, 0, 1, 1, 0]
    assert run.updates.staleness.tolist() == [0, 1, 0, 2, 1, 0, 2]


def test_one_seed_gives_one_result():
    runner = rl.Simulated(speeds=[1, 2, 3], jitter=0.5)
    first, again, other = (toys.train(AGENT, steps=300, runner=runner, seed=s) for s in (0, 0, 1))
    np.testing.assert_array_equal(first.weights, again.weights)
    np.testing.assert_array_equal(first.episode_returns, again.episode_returns)
    for name, column in first.updates.items():
        np.testing.assert_array_equal(column, again.updates[name], err_msg=name)
    assert first.updates.worker[:30].tolist() != other.updates.worker[:30].tolist()


@pytest.mark.parametrize("steps", [1, 23, 101])
@pytest.mark.parametrize(
    "options",
    [
        {"workers": 64},
        {"workers": 3, "runner": rl.Simulated(jitter=1)},
        {"workers": 3, "runner": rl.Simulated(split_apply=True)},
        {"workers": 4, "chief": rl.Chief(4)},
    ],
    ids=["64 workers", "jitter", "split", "chief"],
)
def test_the_environments_take_exactly_the_steps_asked_for(steps, options):
    made = []

    def make():
        made.append(toys.Counting())
        return made[-1]

    run = toys.train(AGENT, make, steps, **options)
    workers_own = made[-options["workers"] :]  # any before them only served to check the spaces
    assert run.steps == sum(len(env.actions) for env in workers_own) == steps


def test_a_chief_that_waits_for_all_steps_along_the_mean_of_fresh_gradients():
    runner = rl.Simulated(speeds=[5, 1, 2])
    run = train(12, runner=runner, chief=rl.Chief(3), optimizer=rl.SGD(0.1))
    updates = run.updates
    assert updates.worker.tolist() == [0, 2, 1] * 4
    assert updates.status.tolist() == ["buffered", "buffered", "applied"] * 4
    assert not updates.staleness.any()
    assert updates.time_applied[2::3] == pytest.approx([1, 2, 3, 4])  # the slowest sets the pace
    mean = np.mean([run.update(k).clipped for k in (3, 4, 5)], axis=0)
    np.testing.assert_allclose(run.update(5).step, -0.1 * mean, atol=1e-6)


def test_a_quorum_goes_on_without_the_slow_worker_and_drops_its_gradients():
    updates = train(46, runner=rl.Simulated(speeds=[1, 1, 0.3]), chief=rl.Chief(2)).updates
    slow = updates.worker == 2
    assert slow.sum() == 6
    np.testing.assert_array_equal(updates.status == "dropped", slow)
    assert (updates.staleness[slow] > 0).all() and not updates.staleness[~slow].any()
    assert (updates.status == "applied").sum() == 20


def test_dropping_in_strict_turn_keeps_the_same_few_workers():
    updates = train(40, workers=8, on_stale=rl.drop_stale(2)).updates
    np.testing.assert_array_equal(updates.status == "applied", updates.worker <= 2)


@pytest.mark.parametrize(
    ("order", "surviving", "lost"), [([0, 1, 0, 1], [1], 1), ([0, 0, 1, 1], [0, 1], 0)]
)
def test_a_split_apply_loses_a_write_only_when_two_overlap(order, surviving, lost):
    run = train(2, runner=rl.Simulated(order, split_apply=True), optimizer=rl.SGD(0.1))
    moved = run.weights - run.update(0).weights_before
    steps = [-0.1 * run.update(k).clipped for k in surviving]
    np.testing.assert_allclose(moved, sum(steps), atol=1e-6)
    assert run.updates.lost_writes.tolist() == [0, lost]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_in_any_order_each_gradient_comes_from_the_weights_after_its_workers_last_push(order):
    run = train(15, runner=rl.Simulated(order), optimizer=rl.SGD(0.1))
    turns = (order * 15)[:15]
    assert run.updates.worker.tolist() == turns
    assert run.updates.staleness.tolist() == list(pushes_since_own_last(turns))
    opened = [run.update(k) for k in range(15)]
    versions = [opened[0].weights_before, *(update.weights_after for update in opened)]
    for k, update in enumerate(opened):
        np.testing.assert_array_equal(update.weights_read, versions[k - update.staleness])
    np.testing.assert_array_equal(versions[-1], run.weights)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"order": []}, "order must be a list"),
        ({"order": "011"}, "order must be a list"),
        ({"order": 3}, "order must be a list"),
        ({"order": [0, -1]}, "at least 0"),
        ({"order": [0, 1.5]}, "whole number"),
        ({"speeds": [1, 0]}, "A speed"),
        ({"speeds": [1, float("nan")]}, "A speed"),
        ({"jitter": -1}, "jitter"),
        ({"order": [0, 1], "speeds": [1, 2]}, "either an order"),
        ({"order": [0, 1], "jitter": 0.5}, "either an order"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        rl.Simulated(**arguments)


@pytest.mark.parametrize(
    ("runner", "chief", "complaint"),
    [
        (rl.Simulated(speeds=[1, 2]), None, "2 speeds for 3 workers"),
        (rl.Simulated(order=[0, 3]), None, "Pass workers=4"),
        (rl.Simulated(order=[0, 1]), rl.Chief(3), "lets only 2 move"),
    ],
)
def test_a_runner_that_does_not_fit_the_run_is_refused(runner, chief, complaint):
    with pytest.raises(ValueError, match=complaint):
        train(3, workers=3, runner=runner, chief=chief)


def distance_after_delayed_descent(rate, curvature, delay):
    """How far from 0 the server's one weight swings, after 600 pushes by delay + 1 workers."""
    recipe = Recipe(rl.no_clip(), rl.SGD(rate), workers=delay + 1)
    server = Server(new_state(np.ones(1), recipe), recipe, Layout((("bowl", "x", (1,)),)))
    reads, distances = [server.pull()] * recipe.workers, []
    for push in range(600):
        worker = push % recipe.workers
        server.push(curvature * reads[worker].weights, reads[worker].version, worker)
        reads[worker] = server.pull()
        distances.append(abs(reads[worker].weights[0]))
    return max(distances[-50:])


@pytest.mark.parametrize("curvature", [1.0, 4.0])
@pytest.mark.parametrize(("delay", "limit"), [(0, 2), (1, 1), (2, 0.618), (3, 0.445)])
def test_delayed_descent_on_the_server_is_stable_up_to_the_exact_limit(delay, limit, curvature):
    assert distance_after_delayed_descent(0.98 * limit / curvature, curvature, delay) < 0.3
    assert distance_after_delayed_descent(1.02 * limit / curvature, curvature, delay) > 3

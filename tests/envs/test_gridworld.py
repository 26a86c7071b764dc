import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rlcourse.envs import MOVE_OFFSETS, GridWorld, Maze, nearest_goal_player, random_player
from rlcourse.envs.players import mean_return

FORMS = ["centred", "planes", "pixels"]


def find_agent(rows):
    return divmod("".join(rows).index("A"), len(rows))


@pytest.mark.parametrize("size", [3, 5])
def test_the_rules_hold_at_every_step(size):
    env, rng = GridWorld(size), np.random.default_rng(0)
    for seed in range(10):
        env.reset(seed=seed)
        for step in range(1, 51):
            before, action = env.world(), random_player(env, rng)
            row, column = np.clip(np.add(find_agent(before), MOVE_OFFSETS[action]), 0, size - 1)
            _, reward, terminated, truncated, _ = env.step(action)
            assert find_agent(env.world()) == (row, column)
            assert reward == {"G": 1, "F": -1}.get(before[row][column], 0)
            assert sorted("".join(env.world()).replace(".", "")) == list("AFFGGGG")
            assert (terminated, truncated) == (False, step == 50)


@pytest.mark.parametrize("size", [3, 5, 9, 28])
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_an_observation_shows_the_field_or_the_window(size, partial, form):
    env, rng = GridWorld(size, partial=partial, observation=form), np.random.default_rng(0)
    side = {"centred": 2 * size - 1, "planes": size}
    side = 84 if form == "pixels" else 3 if partial else side[form]
    for seed in range(3):
        env.reset(seed=seed)
        for _ in range(8):
            observation = env.step(nearest_goal_player(env, rng))[0]
            expected = env.world()
            row, column = find_agent(expected)
            if partial:
                walled = ["#" * (size + 2), *(f"#{line}#" for line in expected), "#" * (size + 2)]
                expected = [line[column : column + 3] for line in walled[row : row + 3]]
            assert observation.shape == (side, side, 3)
            assert env.sketch(observation) == expected
            assert_array_equal(env.observation_at(row, column), observation)
    assert env.sketch((observation / env.observation_space.high).ravel()) == expected


@pytest.mark.parametrize("form", FORMS)
def test_observation_at_moves_only_the_agent_and_leaves_the_environment_alone(form):
    env = GridWorld(observation=form)
    earlier, _ = env.reset(seed=0)
    field = "".join(env.world()).replace("A", ".")
    now, _ = env.reset(seed=1)
    for cell in range(25):
        moved = env.observation_at(*divmod(cell, 5), earlier)
        assert "".join(env.sketch(moved)) == field[:cell] + "A" + field[cell + 1 :]
        env.observation_at(*divmod(cell, 5))
    assert_array_equal(env.observation_at(*find_agent(env.world())), now)


def test_observations_that_cannot_be_used():
    env = GridWorld(partial=True)
    with pytest.raises(ValueError, match="rest of the field"):
        env.observation_at(0, 0, env.reset(seed=0)[0])
    with pytest.raises(ValueError, match=r"shape \(3, 3, 3\)"):
        env.sketch(np.zeros((5, 5, 3)))


@pytest.mark.parametrize(
    ("size", "random", "nearest"),
    [(5, 2.1, 26.2), pytest.param(9, 0.6, 14.8, marks=pytest.mark.slow)],
)
def test_reference_scores(size, random, nearest):
    env = GridWorld(size)
    assert mean_return(env, random_player, 2000) == pytest.approx(random, abs=0.25)
    assert mean_return(env, nearest_goal_player, 2000) == pytest.approx(nearest, abs=0.25)
    expected = {"random": random, "nearest goal": nearest}
    assert env.reference_returns() == pytest.approx(expected, abs=0.3)


def test_the_nearest_goal_player_crosses_a_fire_only_when_it_must():
    rng = np.random.default_rng(0)
    assert nearest_goal_player(Maze("SFG\n..."), rng) == 2
    assert nearest_goal_player(Maze("SFG\nF.."), rng) == 1

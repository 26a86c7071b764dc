"""A loss that passes its check can be trained with."""

import functools

import pytest

import rlcourse as rl

LOSSES = ["repaired_policy_loss", "repaired_value_loss", "repaired_td_loss"]
LOSSES += ["prioritised_loss", "impala_losses", "grpo_loss"]


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_that_only_works_uncompiled_is_told_so(name):
    exercise, names = rl.exercise(name), {}
    exec("import tensorflow as tf\n" + exercise.solution().source, names)

    @functools.wraps(names[name])
    def counting(first, *others):
        len(first)
        return names[name](first, *others)

    assert exercise.check(names[name]).passed
    result = exercise.check(counting)
    assert not result.passed and "Training compiles this function" in result.advice

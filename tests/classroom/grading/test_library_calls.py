"""An answer is flagged for calling the course's code, but not for calling what it was given."""

import rlcourse as rl
from rlcourse.classroom.grading.library_calls import traced
from rlcourse.lessons.checking.attempts import attempt


def called_by(answer, exercise):
    case = exercise.edge_cases[0]
    with traced([exercise.observe, *case]) as found:
        (outcome,) = attempt(answer, [case], exercise.observe)
    assert not outcome.error
    return found


def test_the_networks_that_a_check_makes_may_be_called_and_the_solution_may_not():
    exercise, names = rl.exercise("td3_losses"), {}
    exec(f"import tensorflow as tf\n{exercise.solution().source}", names)
    assert called_by(names["td3_losses"], exercise) == set()
    assert called_by(lambda *given: exercise.answer(*given), exercise) == {"td3_losses"}

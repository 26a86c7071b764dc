"""What users saved with any release opens whole, resumes, and can be saved again."""

import numpy as np
import pytest

import rlcourse as rl
from rlcourse.runs.storage.archive import VERSION
from tests.runs.storage.saved_runs import FOLDER, NAMES, OWN_CODE, SINCE, TRAINED, contents
from tests.toys import train

pytestmark = pytest.mark.filterwarnings("error::rlcourse.DriftWarning")


def assert_same(found, expected):
    """What is stored comes back exactly. What is rebuilt may round as another processor does."""
    assert set(expected) <= set(found)
    for name, then in expected.items():
        if name.startswith(("column", "batch")) and then.dtype.kind != "f":
            np.testing.assert_array_equal(found[name], then, name)
        else:
            size = np.nanmax(np.abs(then), initial=0)
            np.testing.assert_allclose(found[name], then, 0, 1e-4 * size, err_msg=name)


def saved(version, name):
    """A run's first version goes through every upgrade. Of the later ones, a few are quick."""
    quick = version == SINCE.get(name, 1) or name in ("a3c", "dqn", "recorder")
    return pytest.param(version, name, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(
    "version, name",
    [saved(v, name) for name in NAMES for v in range(SINCE.get(name, 1), VERSION + 1)],
)
def test_it_reopens_without_drift_resumes_and_is_saved_again(version, name, tmp_path):
    path, code = FOLDER / f"format_{version}" / f"{name}.rlrun", OWN_CODE.get(name, {})
    with np.load(path.with_suffix(".npz")) as stored:
        expected = dict(stored)
    rl.load(path).save(tmp_path / "again.rlrun")  # without its code, if it has any
    run = rl.load(tmp_path / "again.rlrun", **code)
    assert_same(contents(run), expected)
    if run.own_loop:
        return

    env, rows = TRAINED.get(name, TRAINED["a3c"])[1], run.updates.rows
    longer = train(run.agent, env, 200, resume=run)
    longer.save(tmp_path / "longer.rlrun")
    loaded = rl.load(tmp_path / "longer.rlrun", **code)
    assert (loaded.steps, loaded.updates.rows > rows) == (run.steps + 200, True)
    assert np.array_equal(loaded.update(-1).weights_after, longer.weights)
    for loss, gradient in loaded.update(rows - 1).gradients.items():  # the past is as it was
        assert np.array_equal(gradient, run.update(-1).gradients[loss])
    assert np.array_equal(loaded.evaluate(1), longer.evaluate(1))

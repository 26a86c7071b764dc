"""Settings for every test, the doctests in rlcourse/ included."""

import atexit
import gc
import os
import re
import signal
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

import rlcourse  # noqa: F401  (before any test imports TensorFlow, as in the notebooks)
from tests.quick_tensorflow import XLA_FLAGS, trace_quickly

os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # the tests already run side by side
gc.set_threshold(50_000)  # at the default, walking TensorFlow's objects takes 6% of the time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
matplotlib.use("Agg")
PRINT_OPTIONS = np.get_printoptions()
sys.modules["rfc3987_syntax"] = None  # jsonschema can do without it, and it takes 2 s to import

# The quick tests in each of these share more: a JupyterLab, or the exercises' fixed inputs.
SHARING = ("tests/browser/", "tests/lessons/checking/")

# These hold no doctests, and import what may be missing: PyTorch, or packages for Linux alone.
collect_ignore = [
    "rlcourse/debugging/recorder/sb3_callback.py",
    "rlcourse/debugging/recorder/torch_loop.py",
    "rlcourse/classroom/grading/linux_sandbox.py",
]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    slow = config.getoption("--slow")
    examples = 40 if slow else 20
    settings.register_profile(
        "seeded", max_examples=examples, derandomize=True, database=None, deadline=None
    )
    settings.load_profile("seeded")
    if not slow:  # short runs spend more time compiling than running
        os.environ["XLA_FLAGS"] += f" {XLA_FLAGS}"  # rlcourse has set it


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in this same hook
def pytest_collection_modifyitems(config, items):
    quick = not config.getoption("--slow")
    if quick:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    for item in items:
        # Under --dist loadgroup a file stays on one worker, so that the run or the page that its
        # tests share is made once. Notebooks share nothing, and go to whichever worker is free.
        if item.path.name != "test_every_notebook.py":
            folders = (each for each in SHARING if quick and item.nodeid.startswith(each))
            group = Path(next(folders, item.path)).stem
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish(session):
    if "tensorflow" in sys.modules and not session.config.getoption("--slow"):
        trace_quickly()
    gc.freeze()  # no later collection walks the modules and the tests
    atexit.register(gc.freeze)  # nor, when Python exits, all that the tests have traced


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_ci_lacks_pytorch((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_ci_lacks_pytorch((yield))


def _failed_if_ci_lacks_pytorch(report):
    if report.skipped and os.environ.get("CI"):
        skip = re.search(r"could not import '(torch|stable_baselines3)'", str(report.longrepr))
        if skip:
            report.outcome, report.longrepr = "failed", f"CI {skip[0]}. Install tests/pytorch.txt."
    return report


@pytest.fixture(autouse=True)
def _undo_what_a_notebooks_cells_leave():
    yield
    plt.close("all")
    np.set_printoptions(**PRINT_OPTIONS)

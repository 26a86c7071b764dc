"""Real installs, each into a virtual environment of its own. They need the package index."""

import itertools
import shutil
import sys
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

import hatch_build
import start
from rlcourse.classroom.lessons import read
from tests.browser.lab import TIMEOUT, Lab, Notebook
from tests.installing.environment import Environment, temporary_folder
from tests.installing.explorables import WITH_OWN_FUNCTION, drag_each
from tests.installing.requirements import CONSTRAINTS, ROOT, TABLE, everything

pytestmark = pytest.mark.slow
needs_both_builds = pytest.mark.skipif(
    start.this_platform() not in start.WITH_CPU_BUILD or sys.version_info >= (3, 14),
    reason="needs TensorFlow 2.20, in both builds",
)


@pytest.fixture
def folder():
    with temporary_folder() as made:
        yield made


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request):
    return request.param


@pytest.fixture(scope="module")
def empty():
    """The sources share it, so that the dependencies are installed once."""
    with temporary_folder() as made:
        yield Environment(made)


@pytest.fixture(scope="module")
def fresh(empty, source, repository, tmp_path_factory):
    wanted = f"git+{repository}"
    if source == "wheel":
        wheels = tmp_path_factory.mktemp("wheels")
        empty.run("-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
        (wanted,) = wheels.glob("*.whl")
    empty.install(wanted)
    yield empty
    empty.run("-m", "pip", "uninstall", "--yes", "rlcourse")


def test_a_fresh_environment_gets_all_that_it_needs(fresh):
    assert set(fresh.builds()) == {"tensorflow", "pygame-ce"}
    fresh.works()
    assert "Everything works." in fresh.run("-m", "rlcourse", "doctor")


def test_rlcourse_lab_serves_a_lesson_whose_explorables_answer(fresh, source, chromium, tmp_path):
    command = [shutil.which("rlcourse", path=fresh.python.parent), "lab", "lessons"]
    command += ["--expose-app-in-browser", f"--ServerApp.root_dir={tmp_path}"]
    with fresh.serving(*command, cwd=tmp_path) as server, chromium.new_context() as context:
        (lesson,) = tmp_path.glob(f"lessons/{WITH_OWN_FUNCTION}_*.ipynb")
        nbformat.write(read(lesson, solved=True), lesson)
        context.set_default_timeout(TIMEOUT * 1000)
        lab, page = Lab(chromium, tmp_path, *server), context.new_page()
        lab._load(page, lesson)
        nb = Notebook(lab, page, lesson)
        nb.run_all()
        assert Path(nb.evaluate("rl.__file__")).resolve().is_relative_to(fresh.folder.resolve())
        drag_each(page, lesson, source)
        assert nb.dead_widgets() == []


@needs_both_builds
@pytest.mark.parametrize("build", ["tensorflow", "tensorflow-cpu"])
def test_an_installed_tensorflow_is_left_alone(folder, build):
    own = Environment(folder)
    own.install(f"{build}==2.20.0")
    own.install(ROOT)
    assert own.builds().keys() == {build, "pygame-ce"} and own.builds()[build] == "2.20.0"
    own.works()


@needs_both_builds
def test_the_doctors_commands_mend_two_builds_laid_over_each_other(folder):
    broken = Environment(folder)
    broken.install("tensorflow==2.20.0", "pygame")
    broken.install("tensorflow-cpu==2.20.0", "pygame-ce")
    broken.install(ROOT)
    said = broken.run("-m", "rlcourse", "doctor", code=1).partition("Versions")[0]
    commands = [line.partition('" ')[2] for line in said.splitlines() if '" -m pip' in line]
    for command in commands:
        broken.run(*command.split())
    assert broken.builds().keys() == {"tensorflow", "pygame"}
    broken.works()


@pytest.mark.skipif(sys.version_info[:2] != start.OLDEST, reason="old versions need an old Python")
def test_the_lower_bounds_are_true(folder):
    oldest = Environment(folder)
    bounds = [
        f"{each.name}=={bound.version}" + (f"; {each.marker}" if each.marker else "")
        for each in map(Requirement, TABLE["dependencies"])
        for bound in each.specifier
        if bound.operator in (">=", "==")
    ]
    assert len(bounds) == len(TABLE["dependencies"])
    oldest.install(ROOT, *bounds)
    oldest.works()
    oldest.run_lessons("00", "05")
    export = ("export", "html", "pages", "--lesson=04")
    oldest.run("-m", "rlcourse", *export, RLCOURSE_MAX_STEPS="600", RLCOURSE_MAX_SEEDS="2")


def test_every_tested_version_has_a_wheel_wherever_start_py_runs(folder):
    """pip resolves only for the computer that it runs on, and uv for any."""
    tools, glibc = Environment(folder), "manylinux_{}_{}".format(*start.OLDEST_GLIBC)
    tools.install("uv")
    targets = [
        ("linux-x86_64", start.OLDEST_GLIBC, f"x86_64-{glibc}"),
        ("linux-aarch64", start.OLDEST_GLIBC, f"aarch64-{glibc}"),
        ("win-amd64", (), "x86_64-pc-windows-msvc"),
        ("macos-arm64", start.OLDEST_MACOS, "aarch64-apple-darwin"),
        ("macos-arm64", start.OLDEST_MACOS_FOR_DOOM, "aarch64-apple-darwin"),
    ]
    assert {system for system, _, _ in targets} == set(start.PLATFORMS)
    minors = range(start.OLDEST[1], start.NEWEST[1] + 1)
    for minor, (system, version, triple) in itertools.product(minors, targets):
        table = hatch_build.fitted(TABLE, [], ["tensorflow-cpu"] * (system in start.WITH_CPU_BUILD))
        wanted = everything(table, start.extras_for_tests(system, version))
        (folder / "wanted.txt").write_text("\n".join(wanted))
        tools.run(
            "-m", "uv", "pip", "compile", "wanted.txt", "--constraints", CONSTRAINTS,
            "--only-binary=:all:", f"--python-version=3.{minor}.0", f"--python-platform={triple}",
            "--no-python-downloads", "--cache-dir=cache",
            **({"MACOSX_DEPLOYMENT_TARGET": f"{version[0]}.0"} if "macos" in system else {}),
        )  # fmt: skip

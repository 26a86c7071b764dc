"""Keep the import paths of earlier releases working. New code uses the paths on the right."""

import importlib
import importlib.abc
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from types import CodeType, ModuleType
from typing import Any

EMPTIED = ("classroom.exercises", "classroom.experiments", "commands", "sharing")  # packages
MODULES = {
    "agents.exploration": "maths.exploration",
    "classroom.bugs": "lessons.l12_bugs.bugs",
    "classroom.checking": "lessons.checking.judging",
    "classroom.exercise": "lessons.checking.exercise",
    "classroom.exercises.lesson00": "lessons.l00_start.exercises",
    "classroom.exercises.lesson01": "lessons.l01_table.exercises",
    "classroom.exercises.lesson02": "lessons.l02_dqn.exercises",
    "classroom.exercises.lesson03": "lessons.l03_memory.exercises",
    "classroom.exercises.lesson04": "lessons.l04_gradients.exercises",
    "classroom.exercises.lesson05": "lessons.l05_clipping.exercises",
    "classroom.exercises.lesson06": "lessons.l06_asynchronous.exercises",
    "classroom.exercises.lesson07": "lessons.l07_locks.exercises",
    "classroom.exercises.lesson08": "lessons.l08_dppo.exercises",
    "classroom.exercises.lesson09": "lessons.l09_acer.exercises",
    "classroom.exercises.lesson10": "lessons.l10_pixels.exercises",
    "classroom.exercises.lesson11": "lessons.l11_model.exercises",
    "classroom.exercises.lesson12": "lessons.l12_bugs.exercises",
    "classroom.exercises.lesson13": "lessons.l13_experiment.exercises",
    "classroom.experiments.lesson02": "lessons.l02_dqn.experiments",
    "classroom.experiments.lesson03": "lessons.l03_memory.experiments",
    "classroom.experiments.lesson05": "lessons.l05_clipping.experiments",
    "classroom.experiments.lesson06": "lessons.l06_asynchronous.experiments",
    "classroom.experiments.lesson07": "lessons.l07_locks.experiments",
    "classroom.experiments.lesson09": "lessons.l09_acer.experiments",
    "classroom.feedback": "lessons.checking.feedback",
    "classroom.probing": "debugging.probing",
    "classroom.stored": "lessons.stored",
    "cli": "classroom.commands.cli",
    "commands.doctor": "classroom.commands.doctor",
    "commands.export": "classroom.commands.export",
    "commands.grade": "classroom.commands.grade",
    "commands.lab": "classroom.commands.lab",
    "envs.arguments": "maths.checks",
    "playing": "machinery.playing",
    "recorder": "debugging.recorder",
    "runners.children": "runners.remote.children",
    "runners.cluster": "runners.remote.cluster",
    "runners.processes": "runners.remote.processes",
    "runners.ray": "runners.remote.ray",
    "sharing.archive": "recording.archive",
    "sharing.contents": "recording.contents",
    "sharing.exports": "machinery.exports",
    "sharing.saving": "machinery.saving",
    "sharing.settings": "machinery.settings",
    "spreading": "machinery.spreading",
    "update.checks": "maths.checks",
    "update.clipping": "maths.clipping",
    "update.compiling": "networks.compiling",
    "update.differentiation": "networks.differentiation",
    "update.layers": "networks.layers",
    "update.network": "networks.network",
    "update.network_checks": "networks.model_checks",
    "update.numpy_forward": "networks.numpy_forward",
    "update.optimizers": "maths.optimizers",
    "update.returns": "maths.returns",
    "update.rules": "maths.rules",
    "update.threads": "recording.threads",
    "views.backups": "lessons.l01_table.backups",
    "views.bowl": "lessons.l06_asynchronous.bowl",
    "views.chief_buffer": "lessons.l08_dppo.chief_buffer",
    "views.clip_by_layer": "lessons.l05_clipping.clip_by_layer",
    "views.compass": "lessons.l04_gradients.compass",
    "views.delay_map": "lessons.l06_asynchronous.delay_map",
    "views.dqn_update": "lessons.l02_dqn.dqn_update",
    "views.drift": "lessons.l11_model.drift",
    "views.layer_norms": "lessons.l10_pixels.layer_norms",
    "views.maze_editor": "lessons.l01_table.maze_editor",
    "views.memory": "lessons.l03_memory.memory",
    "views.play_grid": "lessons.l01_table.play_grid",
    "views.policy_frames": "lessons.l10_pixels.policy_frames",
    "views.projection": "lessons.l09_acer.projection",
    "views.race": "lessons.l07_locks.race",
    "views.replayed_trace": "lessons.l09_acer.replayed_trace",
    "views.sum_or_mean": "lessons.l08_dppo.sum_or_mean",
    "views.two_gradients": "lessons.l05_clipping.two_gradients",
}
# Names that left their module, by that module's present path: {name: "module:attribute"}.
NAMES = {
    "classroom.pages": {"show_widgets_as_html": "classroom.pages:show_inspectors_as_pages"},
    "debugging.recorder": {"OwnRun": "run:Run", "OwnUpdate": "recording.update:Update"},
    "envs.making": {"described": "machinery.remaking"},
    "lessons.checking.exercise": dict.fromkeys(
        (
            "catalogue",
            "define_exercise",
            "exercise",
            "model_answers",
            "progress",
            "with_own_exercises",
        ),
        "lessons.catalogue",
    ),
    "lessons.stored": {"experiment": "lessons"},
    "machinery.exports": {"page": "views.inspector.page"},
    "machinery.saving": {"load": "run", "save": "run:Run.save"},
    "maths.checks": {"real_number": "maths.checks:between", "whole_number": "maths.checks:whole"},
    "networks.differentiation": dict.fromkeys(
        ("compiling_once", "differentiator_for"), "machinery.rebuilding"
    ),
    "update.actor": {"best_action": "maths.exploration", "moments_of": "maths.scaling"},
    "update.server": {"copy_state": "update.state:State.copy"},
}


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "rlcourse":
            return None
        if inner in MODULES or inner in EMPTIED:
            return ModuleSpec(name, _Alias(inner), origin=__file__, is_package=inner in EMPTIED)
        spec = PathFinder.find_spec(name, path) if inner in NAMES else None
        if spec and spec.origin:
            spec.loader = _Forwarding(name, spec.origin)
        return spec


class _Alias(importlib.abc.Loader):
    """The old path gives the very module that the new one does."""

    def __init__(self, old: str) -> None:
        self.new = old in MODULES and f"rlcourse.{MODULES[old]}"

    def exec_module(self, module: ModuleType) -> None:
        if self.new:
            sys.modules[module.__name__] = importlib.import_module(self.new)

    def get_code(self, name: str) -> CodeType:
        """For `python -m OLD`."""
        spec: Any = importlib.util.find_spec(str(self.new))
        return spec.loader.get_code(self.new)


class _Forwarding(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        moved = NAMES[self.name.removeprefix("rlcourse.")]

        def look_up(name: str) -> Any:
            if name not in moved:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            home, _, attribute = moved[name].partition(":")
            return attrgetter(attribute or name)(importlib.import_module(f"rlcourse.{home}"))

        super().exec_module(module)
        vars(module)["__getattr__"] = look_up

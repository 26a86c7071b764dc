"""Start Python processes as forks of one that has imported TensorFlow, which saves 5 s each.

Such a process has not imported rlcourse, and has run nothing. The browser tests and the full-size
lessons start their kernels in the usual way, and the runners' tests their workers. Only Linux can
fork these libraries safely.
"""

import contextlib
import gc
import multiprocessing
import os
import sys
import warnings
from unittest import mock

from tests.quick_tensorflow import trace_quickly

CAN_FORK = sys.platform == "linux"
PRELOADED = [
    *("tensorflow", "keras", "gymnasium", "scipy.special", "scipy.stats", "matplotlib.figure"),
    *("ipykernel.kernelapp", "ipykernel.debugger", "ipywidgets", "anywidget"),
]
_CONTEXT = multiprocessing.get_context("forkserver" if CAN_FORK else "spawn")


class Process(_CONTEXT.Process):
    """A fork has its server's environment variables. This one has `variables`, or its caller's."""

    def __init__(self, variables=os.environ, **options):
        super().__init__(**options)
        self.variables = dict(variables)
        multiprocessing.set_forkserver_preload(PRELOADED)

    def run(self):
        gc.freeze()  # or each full collection would walk and copy TensorFlow's objects
        gc.set_threshold(50_000)
        trace_quickly()
        os.environ.clear()
        os.environ.update(self.variables)
        if option := os.environ.get("PYTHONWARNINGS"):  # Python read this one when it started
            warnings.filterwarnings(*option.split(":"))
        super().run()


def exit_code(source, **names):
    """Run `source` in a new process, with these global names. An error goes to stderr."""
    process = Process(target=exec, args=(source, names))
    process.start()
    process.join()
    return process.exitcode


def forking():
    """A context in which kernels are forks, and so are the processes that they start."""
    launch = "jupyter_client.provisioning.local_provisioner.launch_kernel"
    return mock.patch(launch, _Kernel) if CAN_FORK else contextlib.nullcontext()


class _Kernel:
    """As much of `subprocess.Popen` as jupyter_client uses."""

    stdin = stdout = stderr = None

    def __init__(self, command, env, cwd, **_):
        ready, done = _CONTEXT.Pipe(duplex=False)
        arguments = command[command.index("-f") :]
        self._process = Process(env, target=_serve, args=(arguments, cwd, done))
        self._process.start()
        done.close()
        self.pid = ready.recv()  # only now has it a process group of its own, to be signalled

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self._process.exitcode


def _serve(arguments, folder, done):
    from multiprocessing import forkserver

    import matplotlib
    from ipykernel.kernelapp import IPKernelApp
    from matplotlib._pylab_helpers import Gcf

    os.setsid()
    done.send(os.getpid())
    os.chdir(folder)
    multiprocessing.get_context("spawn").Process = Process
    forkserver._forkserver.ensure_running = lambda: None  # the server of this kernel serves them
    # Keras has imported matplotlib, before the kernel could name its backend.
    matplotlib.rcParams["backend"] = "module://matplotlib_inline.backend_inline"
    Gcf.draw_all = lambda: None  # pyplot would draw each figure once more before it is shown
    IPKernelApp.launch_instance(arguments)

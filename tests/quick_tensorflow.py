"""A short run spends more time in tracing and compiling than in running. These shorten both."""

import functools

XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"


def trace_quickly():
    """Leave out two things, each about an eighth of the time of tracing, that change no result."""
    from tensorflow.python.framework import auto_control_deps, ops

    # The Python stack of each operation only says where it was defined, if it fails in a graph.
    ops._create_c_op = functools.partial(ops._create_c_op, extract_traceback=False)
    # Operations are put in order by the variables that they use. A stateless one uses none.
    used_by = auto_control_deps._get_resource_inputs
    auto_control_deps._get_resource_inputs = lambda op: used_by(op) if op._is_stateful else ()

"""How many mutants of the library's agents does `rl.diff` catch, and does it leave rewrites be?

    python -m tests.benchmarks.diff mutants [--sample 1] [--count 200]
    python -m tests.benchmarks.diff rewrites [--seeds 3]
    python -m tests.benchmarks.diff lesson [--seeds 3]

Whether a mutant is really different is settled by training, in `diff_mutants.effect`. Sample 0 was
used while `diff` was written.
"""

import argparse
import itertools
import os
import time
from collections import Counter
from typing import Any

import numpy as np

import rlcourse as rl
from tests.benchmarks import diff_mutants
from tests.benchmarks.diff_rewrites import LESSON, REWRITES


def verdict(mine: Any, reference: Any, env: Any, seed: int, seconds: list[float]) -> str:
    start = time.perf_counter()
    try:
        report = rl.diff(mine, reference, env, seed)
        found = "error" if report.error else report.stage or "agrees"
    except ValueError as error:
        found = "refused" if "cannot be compared" in str(error) else f"raised {error!r:.80}"
    except Exception as error:
        found = f"raised {error!r:.80}"
    seconds.append(time.perf_counter() - start)
    return found


def mutants(sample: int, count: int, seconds: list[float]) -> None:
    tally: Counter[tuple[str, str]] = Counter()
    for k, mutant in enumerate(itertools.islice(diff_mutants.sample(sample), count)):
        effect, found = diff_mutants.effect(mutant), "not run"
        if effect != "crashes":  # training says as much at once
            found = verdict(mutant.agent(), mutant.original(), mutant.setup.env, k, seconds)
        tally[effect, found] += 1
        print(f"{k:4} {effect:10} {found:9} {mutant.change}", flush=True)
    for (effect, found), number in sorted(tally.items()):
        print(f"In training: {effect:10} diff: {found:9} {number:4}")
    different = {found: number for (e, found), number in tally.items() if e == "different"}
    caught = sum(different.get(stage, 0) for stage in ("act", "batch", "loss", "gradient"))
    print(f"Caught {caught} of the {sum(different.values())} that train differently.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["mutants", "rewrites", "lesson"])
    parser.add_argument("--sample", type=int, default=1)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    options, seconds = parser.parse_args(), list[float]()
    os.environ["RLCOURSE_XLA"] = "0"  # compiling would be most of each short run
    if options.part == "mutants":
        mutants(options.sample, options.count, seconds)
    else:
        for name, agents in (REWRITES if options.part == "rewrites" else LESSON).items():
            found = Counter(verdict(*agents, seed, seconds) for seed in range(options.seeds))
            print(f"{name:30} {dict(found)} {max(seconds[-options.seeds :]):.1f} s", flush=True)
    print(f"Seconds for one diff: median {np.median(seconds):.1f}, longest {max(seconds):.1f}.")


if __name__ == "__main__":
    main()

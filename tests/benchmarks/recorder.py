"""What `auto=True` costs, in CPU time. See docs/recorder.md.

python -m tests.benchmarks.recorder [--repeats 7] [PPO A2C DQN fit]
"""

import argparse
import gc
import os
import statistics
import time

import numpy as np

import rlcourse as rl
from tests.benchmarks.__main__ import spread

STEPS = {"PPO": 12_288, "A2C": 4000, "DQN": 6000}


def baselines(kind, seed, record):
    """The defaults on CartPole. Returns the model's training, and its Recorder."""
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    model = getattr(stable_baselines3, kind)("MlpPolicy", "CartPole-v1", seed=seed, device="cpu")
    recorder = rl.Recorder(model.policy, model.policy.optimizer, auto=True) if record else None
    callback = recorder and recorder.sb3_callback()
    return lambda: model.learn(STEPS[kind], callback=callback), recorder


def fit(kind, seed, record):
    import keras

    keras.utils.set_random_seed(seed)
    x = np.random.default_rng(seed).normal(size=(32_000, 4)).astype(np.float32)
    hidden = [keras.layers.Dense(64, "tanh") for _ in range(2)]
    model = keras.Sequential([keras.Input((4,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=False)
    recorder = rl.Recorder(model, model.optimizer, auto=True) if record else None
    model.fit(x[:32], x[:32, 0], verbose=0)  # tracing is not timed
    return lambda: model.fit(x, x[:, 0], verbose=0), recorder


def timed(kind, seed, record):
    train, recorder = (fit if kind == "fit" else baselines)(kind, seed, record)
    gc.collect()
    began = time.process_time()
    train()
    rows = recorder.run.updates.rows if record else 0
    return time.process_time() - began, rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*STEPS, "fit"])
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    for kind in options.kinds:
        timed(kind, 0, True)  # imports and caches
        shares, extras = [], []
        for seed in range(options.repeats):
            order = (False, True) if seed % 2 else (True, False)
            pair = {record: timed(kind, seed, record) for record in order}
            (plain, _), (recorded, rows) = pair[False], pair[True]
            shares.append(recorded / plain - 1)
            extras.append(1000 * (recorded - plain) / rows)
        print(
            f"{kind}: adds {spread(shares, '.0%')}, or {statistics.median(extras):.2f} ms to each "
            f"of {rows:,} optimizer steps",
            flush=True,
        )


if __name__ == "__main__":
    main()

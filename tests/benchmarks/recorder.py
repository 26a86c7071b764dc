"""What `auto=True` costs, in CPU time. See docs/recorder.md.

python -m tests.benchmarks.recorder [--rounds 30] [PPO A2C DQN fit]
"""

import argparse
import os
import time

import numpy as np

import rlcourse as rl
from tests.benchmarks.__main__ import spread

STEPS = {"PPO": 2048, "A2C": 1000, "DQN": 1000}  # in one round


def baselines(kind, seed, record):
    """The defaults on CartPole. Returns a round of training, and its Recorder."""
    import stable_baselines3
    import torch

    torch.set_num_threads(1)
    model = getattr(stable_baselines3, kind)("MlpPolicy", "CartPole-v1", seed=seed, device="cpu")
    recorder = rl.Recorder(model.policy, model.policy.optimizer, auto=True) if record else None
    callback = recorder and recorder.sb3_callback()
    return lambda: model.learn(STEPS[kind], callback, reset_num_timesteps=False), recorder


def fit(kind, seed, record):
    import keras

    keras.utils.set_random_seed(seed)
    x = np.random.default_rng(seed).normal(size=(16_000, 4)).astype(np.float32)
    hidden = [keras.layers.Dense(64, "tanh") for _ in range(2)]
    model = keras.Sequential([keras.Input((4,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=False)
    recorder = rl.Recorder(model, model.optimizer, auto=True) if record else None
    return lambda: model.fit(x, x[:, 0], verbose=0), recorder


def timed(train):
    began = time.process_time()
    train()
    return time.process_time() - began


def main():
    """Two models train in turn, in short rounds, because the machine's speed drifts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*STEPS, "fit"])
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    for kind in options.kinds:
        make = fit if kind == "fit" else baselines
        (plain, _), (watched, recorder) = make(kind, 0, False), make(kind, 0, True)
        plain(), watched()  # imports, caches and tracing
        before, times = recorder.run.updates.rows, {plain: [], watched: []}
        for k in range(options.rounds):
            for train in (plain, watched) if k % 2 else (watched, plain):
                times[train].append(timed(train))
        without, with_it = map(np.array, times.values())
        extra, rows = (with_it - without).sum(), recorder.run.updates.rows - before
        print(
            f"{kind}: adds {extra / without.sum():.0%} in all, or {1000 * extra / rows:.2f} ms to "
            f"each of {rows:,} optimizer steps; by round, {spread(with_it / without - 1, '.0%')}",
            flush=True,
        )


if __name__ == "__main__":
    main()

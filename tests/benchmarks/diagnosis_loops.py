"""Keras loops such as a user writes, watched by a `Recorder`, for the diagnosis benchmark."""

import contextlib

import gymnasium as gym
import keras
import numpy as np
import tensorflow as tf

import rlcourse as rl


def supervised(task, updates, change, seed):
    """Regression by SGD, or three classes by Adam. Returns the run and minus each loss."""
    keras.utils.set_random_seed(seed)
    rng, classes = np.random.default_rng(seed), task == "Classes"
    teacher = np.random.default_rng(0).normal(size=(6, 3))
    layers = [keras.layers.Dense(32, "relu" if classes else "tanh") for _ in range(2)]
    model = keras.Sequential([keras.Input((6,)), *layers, keras.layers.Dense(3)])
    kind, rate = (keras.optimizers.Adam, 3e-3) if classes else (keras.optimizers.SGD, 0.05)
    optimizer = kind(rate * change.rate)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            if classes:
                errors = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmax(y, 1), model(x))
            else:
                errors = tf.square(model(x) - y)
            loss = tf.reduce_mean(errors)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply(gradients, model.trainable_variables)
        return loss, gradients

    recorder = rl.Recorder(model, optimizer)
    with contextlib.suppress(FloatingPointError):
        for _ in range(updates):
            x = rng.normal(size=(32, 6))
            y = np.sin(x @ teacher / 2) + 0.1 * rng.normal(size=(32, 3))
            x = (change.stretch * x + change.shift).astype("f")
            loss, gradients = step(x, y.astype("f"))
            recorder.record(gradients, loss, batch={"inputs": x})
    return recorder.run, list(-recorder.run.updates["loss_loss"])


def policy_gradient(env, steps, change, seed):
    """REINFORCE with an entropy bonus and standardised returns, on about 100 steps at a time."""
    keras.utils.set_random_seed(seed)
    rng, actions = np.random.default_rng(seed), int(env.action_space.n)
    size, bonus = (
        gym.spaces.flatdim(env.observation_space),
        change.settings.get("entropy_weight", 0),
    )
    layers = [keras.layers.Dense(32, "tanh"), keras.layers.Dense(actions)]
    model = keras.Sequential([keras.Input((size,)), *layers])
    layers[1].bias.assign(change.certain * np.eye(actions)[0])
    optimizer = keras.optimizers.Adam(0.01 * change.rate)

    @tf.function(reduce_retracing=True)
    def step(seen, taken, advantages):
        with tf.GradientTape() as tape:
            logs = tf.nn.log_softmax(model(seen))
            entropy = -tf.reduce_mean(tf.reduce_sum(tf.exp(logs) * logs, axis=1))
            gain = tf.reduce_mean(tf.gather(logs, taken, batch_dims=1) * advantages)
            loss = -gain - bonus * entropy
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply(gradients, model.trainable_variables)
        return loss, entropy, gradients

    recorder = rl.Recorder(model, optimizer)
    env.reset(seed=seed)
    while steps > 0:
        w1, b1, w2, b2 = model.get_weights()
        seen, taken, returns = [], [], []
        while len(seen) < 100:
            (observation, _), rewards, over = env.reset(), [], False
            while not over:
                seen.append(observation)
                logits = np.tanh(observation @ w1 + b1) @ w2 + b2
                taken.append(int(np.argmax(logits + rng.gumbel(size=actions))))
                observation, reward, *ended, _ = env.step(taken[-1])
                rewards.append(reward)
                over = any(ended)
            returns.extend(rl.n_step_returns(rewards, 0.99))
            recorder.episode(sum(rewards))
        advantages = ((returns - np.mean(returns)) / (np.std(returns) + 1e-8)).astype("f")
        loss, entropy, gradients = step(np.array(seen, "f"), np.array(taken), advantages)
        batch = {"observations": seen, "advantages": advantages}
        recorder.record(gradients, loss, batch=batch, steps=len(seen))
        recorder.log(entropy=float(entropy))
        steps -= len(seen)
    return recorder.run

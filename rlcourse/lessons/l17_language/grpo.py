"""The notebook's model and agents, for the stored results. A test holds the two copies equal."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import rlcourse as rl
from rlcourse.lessons.l17_language.exercises import group_advantages as my_advantages
from rlcourse.lessons.l17_language.exercises import grpo_loss as my_loss
from rlcourse.lessons.l17_language.text import LIMIT, TOKENS, Reverse, encode, right_answer
from rlcourse.runs.run import Run
from rlcourse.update.actor import Actor
from rlcourse.update.agent import Function, Task, Tensor
from rlcourse.update.experience import Batch
from rlcourse.update.recipe import Recipe


def language_model() -> keras.Model:
    text, seeded = keras.Input(encode("").shape), keras.initializers.GlorotUniform(seed=0)
    hidden = keras.layers.Dense(64, "relu", kernel_initializer=seeded, name="hidden")
    policy = keras.layers.Dense(len(TOKENS), kernel_initializer="zeros", name="policy")
    return keras.Model(text, policy(hidden(keras.layers.Flatten()(text))))


def warm_start(prompts: Sequence[str]) -> keras.Model:
    steps = [(p + right_answer(p)[:t], a) for p in prompts for t, a in enumerate(right_answer(p))]
    texts = np.array([encode(text) for text, _ in steps])
    tokens = np.array([TOKENS.index(token) for _, token in steps])
    model = language_model()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    for _ in range(10):
        model.train_on_batch(texts, tokens)
    return model


class Sampler:
    prompts, group, width = 4, 8, 0.2

    def __init__(self, start: list[np.ndarray]) -> None:
        self.start = start

    def recipe(self, task: Task, workers: int | None) -> Recipe:
        return rl.Recipe(rl.no_clip(), rl.Adam(0.01), workers=workers or 1, send="experience")

    def heads(self, task: Task) -> dict[str, int]:
        return {"policy": len(TOKENS)}

    def build(self, task: Task) -> keras.Model:
        model = language_model()
        model.set_weights(self.start)
        return model

    def act(self, scores: np.ndarray, actor: Actor) -> int:
        return int(np.argmax(scores + actor.rng.gumbel(size=len(scores))))

    def generate(self, actor: Actor) -> Batch:
        answer = actor.rollout(LIMIT)
        seen, logits = answer.observations[:-1], actor.predict(answer)[0][:-1]
        return rl.padded(
            LIMIT, observations=seen, actions=answer.actions, rewards=answer.rewards, old=logits
        )


class GRPO(Sampler):
    def batches(self, actor: Actor) -> Iterator[Batch]:
        answers = []
        for _ in range(self.prompts * self.group):
            answers.append(self.generate(actor))
            if actor.steps_left == 0:
                return
        batch = {name: np.array([each[name] for each in answers]) for name in answers[0]}
        groups = batch["rewards"].sum(axis=1).reshape(self.prompts, self.group)
        advantages = np.concatenate([self.advantages(rewards) for rewards in groups])
        yield batch | {"advantages": advantages[:, None] * batch["mask"]}

    def advantages(self, rewards: np.ndarray) -> np.ndarray:
        return my_advantages(rewards)

    def divisors(self, mask: Tensor) -> Tensor:
        return tf.reduce_sum(mask, axis=1)

    def log_probabilities(self, online: Function, batch: Batch) -> list[Tensor]:
        both = online(batch["observations"]), batch["old"]
        return [tf.gather(tf.nn.log_softmax(z), batch["actions"], batch_dims=2) for z in both]

    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        (now, then), mask = self.log_probabilities(online, batch), batch["mask"]
        loss = my_loss(now, then, batch["advantages"], mask, self.divisors(mask), self.width)
        return {"policy": loss}


class ConstantDivisor(GRPO):
    def divisors(self, mask: Tensor) -> Tensor:
        return LIMIT * tf.ones_like(mask[:, 0])


class DrGRPO(ConstantDivisor):
    def advantages(self, rewards: np.ndarray) -> np.ndarray:
        return rewards - rewards.mean()


class NoClip(GRPO):
    width = np.inf


class NoCorrection(GRPO):
    def log_probabilities(self, online: Function, batch: Batch) -> list[Tensor]:
        now, _ = super().log_probabilities(online, batch)
        return [now, tf.stop_gradient(now)]


def train(agent: Any, seed: int = 0, lag: int = 0, **options: Any) -> Run:
    env = Reverse(agent.group)
    return rl.train(agent, env, 40_000, seed=seed, workers=lag + 1, progress=False, **options)

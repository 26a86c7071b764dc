"""What the update path needs of an agent. Any class with these members is one."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from rlcourse.update.actor import Actor
from rlcourse.update.experience import Batch, Task
from rlcourse.update.recipe import Recipe
from rlcourse.update.replay import Draw

Tensor = Any  # a TensorFlow tensor
# (observation shape, size of the first head) -> Keras model
NetworkFactory = Callable[[tuple[int, ...], int], Any]


class Function(Protocol):
    """An agent's networks with their weights filled in: in its losses, `online` is the online
    network and `lagging` the target network."""

    @property
    def reward_factor(self) -> float:
        """A batch's rewards are the environment's times this."""

    def __call__(self, observations: Tensor, state: Tensor | None = None) -> Any:
        """The acting network's head, or a list of its heads."""

    def __getitem__(self, name: str) -> Any:
        """One of several networks, as a function of its inputs. A variable gives its value."""


class Agent(Protocol):
    """An algorithm: its network, how it acts, what it learns from, and its losses.

    Any object with the methods below is an agent. It may also have any of these:

    continuous                       True if it serves continuous actions.
    discrete                         False if it serves only those.
    squashed                         True if its actions are tanh of its Gaussian policy's samples.
    trains                           With several networks: for each loss, the name or the names of
                                     those that it trains.
    greedy(scores, actor)            Evaluation calls it in place of `act`. Without it, evaluation
                                     takes the most likely action of `act`.
    explain(online, lagging, batch)  Named tensors with one number for each sample. They appear as
                                     `Update.details` and in the inspector.
    signals(online, lagging, batch)  Named scalars, which become columns of the run.
    """

    @abstractmethod
    def recipe(self, task: Task, workers: int | None) -> Recipe:
        """The default clip rule, optimizer, chief and number of workers."""

    @abstractmethod
    def heads(self, task: Task) -> dict[str, int]:
        """The name and size of each output of the network. The first one drives `act`."""

    @abstractmethod
    def build(self, task: Task) -> Any:
        """A new Keras model. Or a dict of models and variables by name, of which the first acts."""

    @abstractmethod
    def act(self, scores: np.ndarray, actor: Actor) -> Any:
        """Choose an action from the first head's output."""

    @abstractmethod
    def batches(self, actor: Actor) -> Iterator[Batch | Draw]:
        """Roll out once, then yield any number of batches. Each becomes one pushed gradient."""

    @abstractmethod
    def losses(self, online: Function, lagging: Function, batch: Batch) -> dict[str, Tensor]:
        """Named scalar losses: a pure function of the online and target networks and the batch."""

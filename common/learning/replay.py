"""The replay buffer of an off-policy learner."""

from typing import NamedTuple

import numpy as np

from common.arrays import Array


class Transitions(NamedTuple):
    """A batch of environment steps, in any order. The arrays have the same leading axes."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array


class ReplayBuffer:
    """A ring buffer of the latest `capacity` transitions."""

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        shapes = [(observation_size,), (action_size,), (), (observation_size,), ()]
        self.columns = Transitions(*(np.zeros((capacity, *shape), np.float32) for shape in shapes))
        self.capacity = capacity
        self.step_count = 0

    def __len__(self) -> int:
        return min(self.step_count, self.capacity)

    def add(self, transitions: Transitions) -> None:
        indices = (self.step_count + np.arange(len(transitions.rewards))) % self.capacity
        for column, values in zip(self.columns, transitions, strict=True):
            column[indices] = values
        self.step_count += len(indices)

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> Transitions:
        """Sample transitions with replacement, as arrays whose leading axes are `shape`."""
        indices = rng.integers(len(self), size=shape)
        return Transitions(*(column[indices] for column in self.columns))

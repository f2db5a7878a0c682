"""Runs a policy for one complete episode in each environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from common.arrays import Array
from common.backend import compile_loop, tf
from common.environments.base import Environment

Policy = Callable[["tf.Tensor"], "tf.Tensor"]
EVAL_SEED = 0
"""The seed of the initial states for evaluating a policy during training."""
SELECTION_SEED = 1000
"""The seed of the initial states for selecting an expert's checkpoint."""
RECORDING_SEED = 2000
"""The seed of the initial states for recording an expert's demonstrations."""
CHUNK_STEPS = 200
"""The number of steps between two checks of whether all episodes are done."""


class Episodes(NamedTuple):
    """One episode from each environment. The arrays are (time, num_envs, ...)."""

    observations: Array
    actions: Array
    true_rewards: Array
    terminated: Array
    done: Array

    @property
    def lengths(self) -> Array:
        lengths: Array = self.done.argmax(axis=0) + 1
        return lengths

    @property
    def terminations(self) -> Array:
        """(num_envs,): true for an episode that terminated, false for one that was truncated."""
        terminations: Array = np.any(self.terminated, axis=0, where=self.active_mask)
        return terminations

    @property
    def active_mask(self) -> Array:
        """(time, num_envs): true for the steps of each environment's first episode."""
        mask: Array = np.arange(len(self.done))[:, None] < self.lengths
        return mask

    @property
    def returns(self) -> Array:
        returns: Array = self.true_rewards.sum(axis=0, where=self.active_mask, dtype=np.float64)
        return returns

    @property
    def pairs(self) -> Array:
        """(steps, pair size): the concatenated episodes. A row is an observation and its action."""
        pairs_by_env = np.dstack([self.observations, self.actions]).swapaxes(0, 1)
        pairs: Array = pairs_by_env[self.active_mask.T]
        return pairs


class Evaluator:
    """Runs `policy` in an `environment` that is not used for training.

    If the observations are too large to store, pass `record_fn`. Its result at each step is stored
    as `Episodes.observations` instead.
    """

    def __init__(
        self,
        policy: Policy,
        environment: Environment,
        record_fn: Callable[[], tf.Tensor] | None = None,
        chunk_steps: int = CHUNK_STEPS,
    ) -> None:
        def run_step(_: tf.Tensor) -> Episodes:
            observations = environment.observe()
            recorded = record_fn() if record_fn else observations
            actions = policy(observations)
            result = environment.step(actions)
            return Episodes(recorded, actions, result.true_rewards, result.terminated, result.done)

        self.environment = environment
        self._step_indices = np.arange(min(chunk_steps, environment.horizon))
        self._run_chunk = compile_loop(
            run_step, Episodes, xla=environment.supports_xla, warmup_calls=64
        )

    def evaluate(self, seed: int | None) -> Episodes:
        """Run one episode in each environment, after a reset with `seed`.

        If `seed` is None, the episodes start from the current states.
        """
        if seed is not None:
            self.environment.reset(seed)
        chunks: list[Episodes] = []
        is_done = np.zeros(self.environment.num_envs, bool)
        while not is_done.all():
            chunk = self._run_chunk(self._step_indices)
            chunks.append(chunk)
            is_done |= np.any(chunk.done, axis=0)
        return Episodes(*map(np.concatenate, zip(*chunks, strict=True)))

"""Converts the elements of gymnasium's spaces to and from the vectors that the networks use.

A space's *row* is its numbers in order, as a file of demonstrations stores them: a `Discrete` value
is one number, and a `Dict` or `Tuple` is the concatenation of its parts' rows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from common.arrays import Array
from common.errors import KitError

MAX_JOINT_ACTIONS = 64
"""The maximum number of combinations of integer actions that are treated as one discrete action."""
MAX_ACTION = 1000.0
"""The largest magnitude that a policy can give to an unbounded action."""
INFINITE_BOUND = 1e30
"""A bound of at least this magnitude, such as the largest float32, means that there is none."""
ROUNDING_MARGIN = 0.49
"""The distance from an integer action within which a continuous action rounds to it."""


def list_parts(space: Space[Any], name: str) -> dict[str, Space[Any]]:
    """Return the array spaces in `space` in row order, keyed by dotted paths below `name`."""
    if isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
        return {name: space}
    if not isinstance(space, Dict | Tuple):
        raise KitError(f"The {name} space {space} has no fixed size, so it is not supported.")
    children = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    parts: dict[str, Space[Any]] = {}
    for key, child in children:
        parts |= list_parts(child, f"{name}.{key}")
    return parts


def _get_bounds(part: Any) -> Array:
    """Return the inclusive lower and upper bounds of the row of `part`: (2, columns)."""
    if isinstance(part, Box):
        bounds = [part.low, part.high]
    elif isinstance(part, MultiBinary):
        bounds = [np.zeros(part.shape), np.ones(part.shape)]
    else:
        counts = part.n if isinstance(part, Discrete) else part.nvec
        bounds = [part.start, part.start + counts - 1]
    return np.array(bounds, np.float64).reshape(2, -1)


def _build_element(space: Any, values: Iterator[float]) -> Any:
    """Return the element of `space` whose row is the next of `values`."""
    if isinstance(space, Dict):
        return {key: _build_element(child, values) for key, child in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(_build_element(child, values) for child in space.spaces)
    array = np.fromiter(values, np.float64, math.prod(space.shape)).astype(space.dtype)
    return array.item() if isinstance(space, Discrete) else array.reshape(space.shape)


def _require_integers(values: Array, low: float, high: float) -> None:
    is_valid = (values == np.round(values)) & (low <= values) & (values <= high)
    if not is_valid.all():
        index = is_valid.argmin()
        raise KitError(
            f"Row {index} has {values[index]:g} where the environment needs an integer "
            f"from {low:g} to {high:g}."
        )


class ObservationCodec:
    """Converts rows of observations to the vectors that `gymnasium.spaces.flatten` returns."""

    def __init__(self, space: Space[Any]) -> None:
        self.parts = list_parts(space, "observation")
        self.column_count = sum(math.prod(part.shape or ()) for part in self.parts.values())

    def encode(self, rows: Array) -> Array:
        """Return `rows` with each `Discrete` or `MultiDiscrete` value as a one-hot vector."""
        blocks = []
        start = 0
        for part in self.parts.values():
            bounds = _get_bounds(part)
            columns = rows[:, start : start + bounds.shape[1]]
            start += bounds.shape[1]
            if not isinstance(part, Discrete | MultiDiscrete):
                blocks.append(columns)
                continue
            for values, low, high in zip(columns.T, *bounds, strict=True):
                _require_integers(values, low, high)
                blocks.append(values[:, None] == np.arange(low, high + 1))
        return np.concatenate(blocks, axis=1, dtype=np.float32)


class ActionCodec:
    """Converts between rows of actions, and a policy's actions, which lie from `low` to `high`.

    If the space is `Discrete`, or has up to `MAX_JOINT_ACTIONS` elements, the policy's action is a
    one-hot choice among the rows of `action_table`. Otherwise it is continuous: an integer is
    rounded from it, and an unbounded number is its hyperbolic sine, which suits any scale.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.parts = list_parts(space, "action")
        self.bounds = np.hstack([_get_bounds(part) for part in self.parts.values()])
        self.column_count = self.bounds.shape[1]
        self.is_integer = np.concatenate(
            [
                np.full(math.prod(part.shape or ()), np.dtype(part.dtype).kind != "f")
                for part in self.parts.values()
            ]
        )
        has_no_bound = np.abs(self.bounds) >= INFINITE_BOUND
        has_no_bound |= self.is_integer & (np.abs(self.bounds) >= 2**31 - 1)
        self.is_unbounded = has_no_bound.any(axis=0)
        self.is_scalar = isinstance(space, Discrete)
        element_count = math.prod((np.diff(self.bounds, axis=0)[0] + 1).tolist())
        has_few_elements = self.is_integer.all() and element_count <= MAX_JOINT_ACTIONS
        self.is_discrete = bool(self.is_scalar or has_few_elements)
        self.is_identity = not (self.is_integer.any() or self.is_unbounded.any())

        if self.is_discrete:
            ranges = [np.arange(low, high + 1) for low, high in self.bounds.T]
            self.action_table = np.array(list(itertools.product(*ranges)), np.float32)
            limits = np.outer([0, 1], np.ones(len(self.action_table)))
        else:
            finite_bounds = np.where(has_no_bound, 0, self.bounds)
            max_magnitude = MAX_ACTION + np.abs(finite_bounds).max(axis=0)
            limits = np.where(has_no_bound, np.sign(self.bounds) * max_magnitude, self.bounds)
            limits += np.outer([-1, 1], ROUNDING_MARGIN * self.is_integer)
            limits = self._apply_arcsinh(limits)
        self.low, self.high = limits.astype(np.float32)

    def encode(self, rows: Array) -> Array:
        """Return a policy's action for each of `rows`, which `decode` maps back to that row."""
        for index in np.flatnonzero(self.is_integer):
            _require_integers(rows[:, index], *self.bounds[:, index])
        if self.is_discrete:
            is_match = (rows[:, None] == self.action_table).all(axis=2)
            return np.asarray(is_match, np.float32)
        if self.is_identity:
            return rows
        # A discriminator would tell exact integers from every action of a continuous policy.
        noise = np.random.default_rng(0).uniform(-ROUNDING_MARGIN, ROUNDING_MARGIN, rows.shape)
        return self._apply_arcsinh(rows + noise * self.is_integer).astype(np.float32)

    def decode(self, actions: Array) -> Array:
        """Return the row for each of a policy's `actions`, clipped to the bounds of the space."""
        if self.is_discrete:
            return np.asarray(self.action_table[actions.argmax(axis=1)])
        rows = np.clip(actions, self.low, self.high)
        if self.is_identity:
            return rows
        rows[:, self.is_unbounded] = np.sinh(rows[:, self.is_unbounded])
        rows[:, self.is_integer] = np.round(rows[:, self.is_integer])
        return np.asarray(np.clip(rows, *self.bounds), np.float32)

    def to_elements(self, actions: Array) -> Any:
        """Return the element of the space for each of a policy's `actions`."""
        rows = self.decode(actions)
        if isinstance(self.space, Box):
            return rows.astype(self.space.dtype).reshape(-1, *self.space.shape)
        return [_build_element(self.space, iter(row)) for row in rows.tolist()]

    def _apply_arcsinh(self, rows: Array) -> Array:
        return np.where(self.is_unbounded, np.arcsinh(rows), rows)


def create_discrete_codec(action_count: int) -> ActionCodec:
    return ActionCodec(Discrete(action_count))

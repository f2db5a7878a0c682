"""Saves and restores an expert's training: SAC's variables, the replay buffer and the best policy.

The keys of the arrays in `checkpoint.npz` are a stored format.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.arrays import Array
from common.backend import keras
from common.environments import sample_training_seed
from common.files import replace_atomically
from common.formats import require_supported_format
from common.learning.replay import ReplayBuffer, Transitions
from common.learning.sac import SAC, get_trainable_weights

FORMAT_VERSION = 1


class PolicySnapshot(NamedTuple):
    weights: list[Array]
    mean_return: float


def save_checkpoint(
    path: Path, sac: SAC, buffer: ReplayBuffer, best_policy: PolicySnapshot
) -> None:
    arrays: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "random": json.dumps(sac.rng.bit_generator.state),
        "best_return": best_policy.mean_return,
        **get_state(sac, buffer),
    }
    with replace_atomically(path) as temporary_path:
        np.savez(temporary_path, *best_policy.weights, **arrays)


def load_checkpoint(path: Path, sac: SAC, buffer: ReplayBuffer) -> PolicySnapshot:
    """Restore `sac` and `buffer` from `path`, and return the checkpoint's best policy.

    The environment of `sac` is reset, because the checkpoint does not store its state.
    """
    with np.load(path) as arrays:
        require_supported_format(path, int(arrays["format"]), FORMAT_VERSION)
        restore_state(sac, buffer, arrays)
        sac.rng.bit_generator.state = json.loads(arrays["random"].item())
        sac.environment.reset(sample_training_seed(sac.rng))
        weights = [arrays[f"arr_{index}"] for index in range(len(sac.policy.get_weights()))]
        return PolicySnapshot(weights, arrays["best_return"].item())


def get_state(sac: SAC, buffer: ReplayBuffer) -> dict[str, Array]:
    """Return the variables of `sac` and the transitions in `buffer`, keyed by checkpoint key.

    The actions are scaled to [-1, 1].
    """
    transitions = Transitions(*(column[: len(buffer)] for column in buffer.columns))
    scaled_actions = (transitions.actions - sac.action_center) / sac.action_half_range
    transitions = transitions._replace(actions=scaled_actions)
    variables = {name: variable.numpy() for name, variable in _get_variables(sac).items()}
    return {"steps": np.array(buffer.step_count), **transitions._asdict(), **variables}


def restore_state(sac: SAC, buffer: ReplayBuffer, state: Mapping[str, Array]) -> None:
    """Load a result of `get_state` into `sac` and the empty `buffer`."""
    transitions = Transitions(*(state[name] for name in Transitions._fields))
    actions = sac.action_center + sac.action_half_range * transitions.actions
    buffer.add(transitions._replace(actions=actions))
    buffer.step_count = int(state["steps"])
    for name, variable in _get_variables(sac).items():
        variable.assign(state[name].astype(variable.dtype))


def _get_variables(sac: SAC) -> dict[str, keras.Variable]:
    """Return the network weights and optimizer variables of `sac`, keyed by `variable_INDEX`.

    The order of the variables is part of the checkpoint format.
    """
    variables = []
    for optimizer, weights in (
        (sac.actor_optimizer, sac.actor_weights),
        (sac.critic_optimizer, sac.critic_weights),
    ):
        variables += weights
        for suffix in ("momentum", "velocity"):
            variables += [moment for moment in optimizer.variables if moment.name.endswith(suffix)]
        variables.append(optimizer.iterations)
    variables += get_trainable_weights(sac.target_critics)
    return {f"variable_{index}": variable for index, variable in enumerate(variables)}

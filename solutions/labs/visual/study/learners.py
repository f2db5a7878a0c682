"""Runs one trial of the study, with the script's training loop or with a baseline method."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import keras, tf
from common.demonstrations import Demonstrations
from common.labs import load_script
from common.learning.actor_critic import ActorCritic
from common.learning.cloning import CloningConfig, clone
from common.learning.evaluation import Episodes, Policy, make_random_policy
from common.reporting.records import Iteration
from common.studies.trials import EVAL_SEED_RANGE, Row, Trial, TrialResult

from ..codes import LatentCodeWrapper
from ..episodes import (
    compute_policy_mode_accuracy,
    compute_posterior_accuracy,
    compute_success_mask,
    create_expert_policy,
    create_state_evaluator,
    generate_demonstrations,
    sample_demonstration_starts,
)
from ..rooms import Circles, NavigationEnv, Rooms, render_observations
from .evaluator import EVAL_EPISODE_COUNT, RoomEvaluator, compute_headings, encode_rooms

CLONING_CONFIG = CloningConfig(updates=1000, batch_size=64)
DAGGER_ROUNDS = 4
PLOTTED_EPISODE_COUNT = 12


def run_trial(trial: Trial) -> TrialResult:
    script = load_script(trial.lab)
    config = trial.build_config(excluded_keys=["method"])
    method = trial.overrides.get("method", "loop")
    if method in ("expert", "random"):
        create_policy: Any = create_expert_policy if method == "expert" else make_random_policy
        return _evaluate_rooms_policy(
            eval_steps=[0],
            policy_factory=lambda env: create_policy(env, config.seed),
            encoder=None,
            seed=config.seed,
        )

    demonstrations = generate_demonstrations(config.env, config.seed)
    rng = np.random.default_rng(config.seed)
    env = script.create_training_env(config, rng)
    if method == "loop":
        agent, critic, loop = script.create_trainer(env, demonstrations, config, rng)
        encoder = critic.encoder
        eval_steps = _iterate_eval_steps(trial.eval_interval, loop, config.steps)
        if config.env == "Circles":
            compute_logits = critic.compute_posterior_logits
            return _evaluate_circles_policy(eval_steps, agent.policy, compute_logits, config)
    else:
        agent, encoder = script.build_agent(LatentCodeWrapper(env, code_count=1), config, rng)
        dagger_rounds = DAGGER_ROUNDS if method == "dagger" else 0
        eval_steps = _train_supervised_policy(agent, demonstrations, dagger_rounds, config, rng)
    return _evaluate_rooms_policy(eval_steps, lambda _: agent.policy, encoder, config.seed)


def _iterate_eval_steps(
    eval_interval: int, loop: Iterable[Iteration], total_steps: int
) -> Iterator[int]:
    """Run `loop`, and yield the environment step count whenever an evaluation is due.

    Evaluations are due at 0, at each multiple of `eval_interval`, and at `total_steps`.
    """
    yield 0
    for iteration in loop:
        iteration.require_finite_metrics()
        if iteration.env_steps % eval_interval == 0 or iteration.env_steps >= total_steps:
            yield iteration.env_steps


def _train_supervised_policy(
    agent: ActorCritic,
    demonstrations: Demonstrations,
    dagger_rounds: int,
    config: Any,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Train `agent` by behavioural cloning, and then by `dagger_rounds` rounds of DAgger.

    Yield the cumulative environment step count after each fit. Each round adds the states that the
    policy visits to the dataset, labelled with the expert's actions.
    """
    initial_states = sample_demonstration_starts(config.env, config.seed)
    env = Rooms(len(initial_states), seed=0, horizon=config.max_episode_steps)
    evaluator = create_state_evaluator(env, agent.policy)
    cloning_loss = load_script("init").cloning_loss
    images = demonstrations.observations
    actions = demonstrations.actions
    env_steps = 0
    for round_index in range(dagger_rounds + 1):
        if round_index > 0:
            env.reset_to_states(initial_states[:, None])
            states = tf.constant(evaluator.evaluate(seed=None).pairs[:, :4])
            noise = rng.normal(0, env.expert_noise_std, (len(states), 2))
            expert_actions = np.clip(env.compute_expert_actions(states) + noise, -1, 1)
            images = np.vstack([images, render_observations(states)])
            actions = np.vstack([actions, expert_actions])
            env_steps += len(states)
        observations = np.pad(images, [(0, 0), (0, 1)], constant_values=1)  # Append the only code.
        clone(agent, observations, actions, cloning_loss, CLONING_CONFIG, rng)
        yield env_steps


def _collect_timed_rows(eval_steps: Iterable[int], evaluate_policy: Callable[[], Row]) -> list[Row]:
    start_time = time.monotonic()
    rows = []
    for env_steps in eval_steps:
        seconds = round(time.monotonic() - start_time, 1)
        rows.append({"env_steps": env_steps, "seconds": seconds} | evaluate_policy())
    return rows


def _add_final_metrics(rows: list[Row], final_metrics: Row) -> list[Row]:
    """Return `rows` with `final_metrics` added to the last row, and as NaN to every other row."""
    placeholders = dict.fromkeys(final_metrics, math.nan)
    return [*(row | placeholders for row in rows[:-1]), rows[-1] | final_metrics]


def _extract_plot_arrays(episodes: Episodes) -> dict[str, Array]:
    max_length = episodes.lengths[:PLOTTED_EPISODE_COUNT].max()
    arrays = episodes._asdict()
    return {name: array[:max_length, :PLOTTED_EPISODE_COUNT] for name, array in arrays.items()}


def _evaluate_rooms_policy(
    eval_steps: Iterable[int],
    policy_factory: Callable[[NavigationEnv], Policy],
    encoder: keras.Model | None,
    seed: int,
) -> TrialResult:
    """Evaluate a policy on `Rooms` at each of `eval_steps`, with the success rate as `score`.

    The slow metrics `length`, `reached` and `recovered` are computed only after the last step.
    `probe_error` is NaN if `encoder` is `None`.
    """
    evaluator = RoomEvaluator(policy_factory, seed)

    def evaluate_policy() -> Row:
        success_rate = evaluator.compute_success_rate(evaluator.rooms)
        probe_error = round(evaluator.compute_probe_error(encoder), 2) if encoder else math.nan
        return {"score": success_rate, "probe_error": probe_error}

    rows = _collect_timed_rows(eval_steps, evaluate_policy)
    episodes = evaluator.run_episodes(evaluator.rooms, max_episode_steps=None)
    final_metrics = {
        "length": float(episodes.lengths.mean()),
        "reached": float(compute_success_mask(episodes).mean()),
        "recovered": evaluator.compute_success_rate(evaluator.overshoot_states),
    }
    arrays = _extract_plot_arrays(episodes)
    if encoder:
        rooms = evaluator.probe_eval_rooms
        arrays["features"] = encode_rooms(encoder, rooms).astype(np.float16)
        arrays["headings"] = np.angle(compute_headings(rooms)).astype(np.float16)
    return TrialResult(_add_final_metrics(rows, final_metrics), arrays if seed == 0 else None)


def _evaluate_circles_policy(
    eval_steps: Iterable[int],
    policy: Policy,
    compute_posterior_logits: Callable[[Array], Array],
    config: Any,
) -> TrialResult:
    """Evaluate `policy` on `Circles` at each of `eval_steps`.

    The `score` column is the result of `compute_policy_mode_accuracy`.
    """
    evaluator = create_state_evaluator(Circles(EVAL_EPISODE_COUNT, seed=0), policy, config.codes)
    eval_seed = EVAL_SEED_RANGE[0] + EVAL_EPISODE_COUNT * config.seed

    def evaluate_policy() -> Row:
        laps = evaluator.evaluate(eval_seed)
        return {
            "score": compute_policy_mode_accuracy(laps, config.codes),
            "mean_return": round(float(laps.returns.mean()), 2),
        }

    rows = _collect_timed_rows(eval_steps, evaluate_policy)
    posterior_accuracy = round(compute_posterior_accuracy(compute_posterior_logits), 4)
    rows = _add_final_metrics(rows, {"recognised": posterior_accuracy})
    arrays = _extract_plot_arrays(evaluator.evaluate(eval_seed)) | {"codes": np.array(config.codes)}
    return TrialResult(rows, arrays if config.seed == 0 else None)

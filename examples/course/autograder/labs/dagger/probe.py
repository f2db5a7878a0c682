"""Trains with a student's functions, and evaluates the weights. Students can read this file."""

import sys

import numpy as np

from common.demonstrations import load_demonstrations
from common.environments import make_environment
from common.learning.evaluation import Evaluator, random_return


def learn(seed, steps):
    """Train for `steps` environment steps, and return one row of flat weights per DAgger round.

    The expert's action probability, beta, decays quickly, so that incorrect labels fail the check.
    """
    script = sys.modules["run_dagger"]
    config = script.Config(steps=steps, decay=0.1)
    rng = np.random.default_rng(seed)
    agent = script.make_agent(config, rng)
    first_episode = load_demonstrations(None, config.env).pairs[:200]
    rows = []
    for _ in script.train(agent, first_episode, config, rng):
        rows.append(np.concatenate([array.ravel() for array in agent.actor.get_weights()]))
    return [np.array(rows)]


def play(rows, seed):
    """Return [mean return of each weight vector in `rows`, expert return, random return]."""
    script = sys.modules["run_dagger"]
    agent = script.make_agent(script.Config(), np.random.default_rng(0))
    environment = make_environment("Pendulum-v1", 100, seed)
    evaluator = Evaluator(agent.policy, environment)
    shapes = [array.shape for array in agent.actor.get_weights()]
    boundaries = np.cumsum([np.prod(shape) for shape in shapes])[:-1]
    returns = []
    for row in np.asarray(rows):
        agent.actor.set_weights(list(map(np.reshape, np.split(row, boundaries), shapes)))
        returns.append(float(evaluator.evaluate(seed).returns.mean()))
    expert_evaluator = Evaluator(script.keras.saving.load_model(script.EXPERT_POLICY), environment)
    expert_return = float(expert_evaluator.evaluate(seed).returns.mean())
    return [returns, expert_return, random_return(environment, seed)]

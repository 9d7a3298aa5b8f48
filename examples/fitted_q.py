"""Fitted Q-iteration with trees, from random CartPole play.

    python examples/fitted_q.py [SEED] [EPISODES]

It needs scikit-learn. A single DecisionTreeRegressor can take the forest's place.
"""

import sys

import gymnasium
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from qfleet import textbook

seed = int(sys.argv[1]) if sys.argv[1:] else 0
episodes = int(sys.argv[2]) if sys.argv[2:] else 2000
env = gymnasium.make("CartPole-v1")
transitions = textbook.Transitions.of(textbook.rollouts(env, None, episodes, seed=seed))
trees = ExtraTreesRegressor(10, min_samples_leaf=5, random_state=seed)
policy = textbook.fitted_q_iteration(transitions, trees, gamma=0.98, iterations=30)
returns = [sum(episode.rewards) for episode in textbook.rollouts(env, policy, 30, seed=seed + 1)]
print(f"From {len(transitions.actions):,} random steps, a mean return of {np.mean(returns):.0f}")

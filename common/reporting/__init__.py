"""Displays and stores a training run's results: the learning curve, the plot and the policy."""

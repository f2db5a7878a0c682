"""Helpers that tests and benchmarks share: synthetic submissions, classes and training runs."""

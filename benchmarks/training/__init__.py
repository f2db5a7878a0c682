"""Benchmarks of the kit's training speed and of its policies' returns."""

"""Benchmarks of the grader's accuracy and speed."""

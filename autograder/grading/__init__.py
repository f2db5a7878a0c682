"""Grades one submission, from its files to a result for each task."""

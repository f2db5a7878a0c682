"""Builds the files for students and markers from `solutions/` and `course.toml`."""

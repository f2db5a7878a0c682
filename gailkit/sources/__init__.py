"""Reads the files that an instructor edits: `course.toml`, and the custom and built-in labs."""

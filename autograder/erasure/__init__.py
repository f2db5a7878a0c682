"""Erases one student from a class directory, and keeps them out of later downloads."""

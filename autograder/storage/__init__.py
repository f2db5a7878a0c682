"""Utilities for the storage formats: models, digests, file names and zip archives."""

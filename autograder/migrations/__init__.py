"""Readers for all older storage formats. They process plain data, before model validation."""

"""Batched readers and writers of tabular files."""

"""Bounded-memory processing of large inputs."""

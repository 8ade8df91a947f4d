"""Helpers for estimators that wrap other estimators."""

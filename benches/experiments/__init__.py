"""The experiments of docs/results.md, which reproduce published results."""

"""Benchmarks of clfast against baseline libraries. Run `make bench`; see docs/performance.md."""

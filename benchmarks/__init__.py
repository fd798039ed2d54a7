"""Bombyx beside its peers and a bare loop, as whole processes in one run. See docs/benchmarks.md."""

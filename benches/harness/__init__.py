"""Measures the release binary beside its peers. `benches/run` starts it; docs/performance.md gives the method."""

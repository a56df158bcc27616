"""Benchmark jobs. Each module has `run(quick)`, which yields a `Row` for each comparison."""

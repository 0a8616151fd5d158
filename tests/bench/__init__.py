"""The benchmark. Each rows_*.py has a `measure(bench)` that yields the rows of one area."""

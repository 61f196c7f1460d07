"""The parts of a run. Each has a `measure` that gives its section of docs/benchmarks.md."""

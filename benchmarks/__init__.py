"""turnstep's benchmarks. docs/benchmarks.md says how to run them and what they show."""

"""The second race: 24 posteriors from posteriordb, in files like those of `benchmarks.models`."""

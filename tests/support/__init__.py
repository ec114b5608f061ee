"""Real servers, installations and browsers, for the tests, the fault run and the benchmarks."""

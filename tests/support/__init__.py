"""What the tests and benchmarks share: a loopback index, real packages, isolation."""

"""`./dev test --intel`: runs the tests on emulated Intel CPUs. That shows correctness, never speed."""

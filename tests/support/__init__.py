"""What the tests and the benchmark share: a daemon of their own, and a plain client that owes nothing to ours."""

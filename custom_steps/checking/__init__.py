"""`cs.check`: test whether steps leave the posterior invariant."""

"""Choose a step for every variable that has none."""

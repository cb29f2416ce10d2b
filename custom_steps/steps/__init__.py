"""The step methods. Each turns a model's structure into one routine, which both runners call."""

"""The transitions. Each works on any conditional that suits it, and declines the rest."""

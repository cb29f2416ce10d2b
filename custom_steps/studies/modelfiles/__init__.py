"""Model files: find one, load it, run what it declares, and write its page."""

"""Conditionals with exact draws. Each also integrates its variables out of other targets."""

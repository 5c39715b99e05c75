"""The shipped protocol scripts."""

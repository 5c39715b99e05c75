"""Interlocks, stop sequences and the guard process."""

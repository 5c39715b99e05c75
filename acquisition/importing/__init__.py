"""Converts other programs' files to recordings."""

"""Vertical force from one ground contact."""

"""Finds, segments and classifies the ground contact in each revolution of an in-tire acceleration."""

"""Fatigue damage: counted from strain, or estimated from acceleration."""

"""Outputs that send live estimates to other programs and devices."""

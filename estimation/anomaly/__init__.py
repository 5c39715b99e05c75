"""Cleats, potholes and other single events in a recording."""

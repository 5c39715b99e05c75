"""Feature extraction from windows of acceleration, for the fatigue and maneuver tasks."""

"""Code shared by the classification tasks."""

UNKNOWN = "unknown"
"""The label of input outside the training distribution. It counts as wrong in every score."""

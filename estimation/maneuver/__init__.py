"""Semi-supervised classification of riding conditions."""

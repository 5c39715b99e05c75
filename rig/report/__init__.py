"""A campaign as one HTML file."""

"""The function behind each command and button."""

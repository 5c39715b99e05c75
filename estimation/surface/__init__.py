"""Road surface from windows of vibration."""

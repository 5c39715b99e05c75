"""Reading and writing tables as CSV and .xlsx."""

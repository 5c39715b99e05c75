"""The TDMS format of stored recordings."""

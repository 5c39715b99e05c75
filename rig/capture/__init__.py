"""Routes the DAQ's samples to recordings, and evaluates the quality of each take."""

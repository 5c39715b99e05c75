"""The control loop, motion, the step sequencer and takes."""

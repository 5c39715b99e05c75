"""The models of `Rig.drive`. They execute in the script's process, never in the control loop."""

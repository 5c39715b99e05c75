"""A simulated drum machine, tire and DAQ: in this process, or served behind the real drivers."""

from rig.simulator.recordings import SimulatedRecording, simulate_recording
from rig.simulator.simulation import Simulation, get_default_settings
from rig.simulator.tire import Tire

__all__ = ["SimulatedRecording", "Simulation", "Tire", "get_default_settings", "simulate_recording"]

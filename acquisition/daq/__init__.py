"""The DAQ interface, the NI driver and channel quality."""

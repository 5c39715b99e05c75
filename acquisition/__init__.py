"""Units, sample blocks, the DAQ, the campaign store, import and export."""

VERSION = "0.2.0"

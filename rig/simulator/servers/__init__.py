"""The simulator on loopback sockets, speaking the instruments' own protocols."""

HOST = "127.0.0.1"

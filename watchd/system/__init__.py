"""Processes, network clients and time limits, for any layer that does I/O."""

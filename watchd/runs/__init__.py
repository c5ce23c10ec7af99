"""From events to a run's record. Nothing here does I/O or reads a clock: the time is always an argument."""

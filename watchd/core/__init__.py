"""From events to a verdict. Nothing here does I/O or reads a clock: the time is always an argument."""

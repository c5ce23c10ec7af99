"""A deterministic simulation: the real engine and store, among agents and faults that all come from one seed."""

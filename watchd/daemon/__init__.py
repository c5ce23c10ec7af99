"""The running service: connects the engine, the worker and the channels."""

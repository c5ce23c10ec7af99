"""Tells you whether each AI agent run is getting its promised result."""

"""Channels that carry a notice to its owner."""

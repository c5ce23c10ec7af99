"""Verdicts on recorded or scripted runs, with no daemon."""

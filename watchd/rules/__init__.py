"""From a window to a verdict, by rules that are data."""

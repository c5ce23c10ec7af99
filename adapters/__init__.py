"""One package per runtime, found through the `watchd.adapters` entry-point group."""

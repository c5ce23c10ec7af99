"""Keeps what is private out of everything that watchd stores or says."""

"""A worker on another host than the daemon: what it sends, what it keeps, and which orders it takes."""

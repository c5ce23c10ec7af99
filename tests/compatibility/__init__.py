"""What a release promised: its public surface, and a database that it wrote."""

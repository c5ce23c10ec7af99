"""Looks at the world for a run: files, commands, git, HTTP and processes."""

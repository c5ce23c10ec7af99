"""The `watchd` command: one module for each subcommand."""

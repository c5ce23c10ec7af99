"""The `watchd` command: a module for each subcommand, or for a few that belong together."""

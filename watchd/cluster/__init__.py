"""What an engine must know of the other daemons on its database: none with SQLite, any number with PostgreSQL."""

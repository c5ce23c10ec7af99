"""The database: the only state that matters."""

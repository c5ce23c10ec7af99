"""Alembic migrations. `watchd.store.database` applies them when it opens a database."""

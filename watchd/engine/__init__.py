"""Decides in transactions, and leaves to others all that happens outside the database."""

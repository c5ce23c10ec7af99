"""Marks the database as holding workers, and the new fields of runs and events: their worker and their branch.

Each has a default, so nothing is rewritten. An older watchd would take a worker's runs for those of its own host.
"""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass

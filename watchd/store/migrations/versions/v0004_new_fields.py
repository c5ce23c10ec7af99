"""Marks the database as holding new fields in runs, events and cursors, such as the subagent that took a step.

Each has a default, so nothing is rewritten. An older watchd would lose or misread them, and now refuses the database.
"""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass

"""A run's record is made of parts. Cursors have a new form too, but the old ones are still read."""

import sqlalchemy as sa
from alembic import op

from watchd.store.migrations.run_parts import in_parts

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    db, last = op.get_bind(), ""
    page = sa.text("SELECT id, data FROM runs WHERE id > :last ORDER BY id LIMIT 1000")
    while rows := db.execute(page, {"last": last}).all():
        changed = [{"id": name, "data": in_parts(data)} for name, data in rows]
        db.execute(sa.text("UPDATE runs SET data = :data WHERE id = :id"), changed)
        last = rows[-1].id

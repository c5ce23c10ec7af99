"""Copies a SQLite database that a daemon may be writing to."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from watchd.store.database import StoreError


def back_up(database: Path, target: Path) -> None:
    """The copy is the database as of one commit. It appears whole or not at all, and only its owner can read it."""
    try:
        database.stat()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
            (draft := Path(folder, "draft")).touch(0o600)
            with closing(sqlite3.connect(database)) as source:
                source.execute("VACUUM INTO ?", [str(draft)])
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.rename(target)
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {database} to {target}: {error}") from None
    except OSError as error:
        raise StoreError(f"cannot copy {database} to {target}: {error.strerror}") from None

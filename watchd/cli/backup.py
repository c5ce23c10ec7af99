from pathlib import Path

import click

from watchd.cli.options import config_option, required
from watchd.config.service import SQLITE, load_service
from watchd.errors import BadInputError


@click.command()
@click.argument("target", metavar="FILE", type=click.Path(path_type=Path))
@config_option
def backup(target: Path, config_path: Path | None) -> None:
    """Write a consistent copy of the database to FILE, which must be new. The daemon may be running."""
    from watchd.store.backup import back_up
    from watchd.store.database import StoreError

    url = load_service(required(config_path), "database").database
    if not url.startswith(SQLITE):
        raise BadInputError("this command copies only SQLite: back up PostgreSQL with pg_dump")
    if target.exists():
        raise BadInputError(f"{target} exists: name a new file")
    try:
        back_up(Path(url.removeprefix(SQLITE)), target)
    except StoreError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {target} ({target.stat().st_size:,} bytes).")

import gc
from pathlib import Path

import click

from watchd.cli.options import config_option, required


@click.command()
@config_option
def serve(config_path: Path | None) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C."""
    from watchd.config.load import load_config
    from watchd.daemon.logs import configure_logging
    from watchd.store.database import StoreError
    from watchd.web import app

    config = load_config(required(config_path))
    configure_logging()
    # By default the collector walks every module and open run again and again, for a tenth of the cost of ingest.
    gc.freeze()
    gc.set_threshold(50_000)
    try:
        app.serve(config)
    except StoreError as error:
        raise click.ClickException(str(error)) from None

"""The cache commands."""

from datetime import UTC, datetime

import typer

from slopguard.cli.output import deliver, say
from slopguard.core.safety import printable
from slopguard.store.cache import cache_info, clear_cache

app = typer.Typer(help="Inspect or clear the cache of index answers.", no_args_is_help=True)


@app.command()
def info() -> None:
    """Show where the cache is and what it holds."""
    cache = cache_info()
    rows = {"path": str(cache.path), "size": f"{cache.size:,} bytes"}
    if cache.problem:
        rows["problem"] = f"{cache.problem}; `slopguard cache clear` starts afresh"
    else:
        rows["entries"] = f"{cache.found} found, {cache.absent} absent"
    if cache.oldest is not None:
        rows["oldest"] = f"{datetime.fromtimestamp(cache.oldest, UTC):%Y-%m-%d %H:%M} UTC"
    text = "".join(f"{label:<8} {printable(value)}\n" for label, value in rows.items())
    deliver(lambda stream: stream.write(text))


@app.command()
def clear() -> None:
    """Delete the cache."""
    clear_cache()
    say("The cache is empty.")

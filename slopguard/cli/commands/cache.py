"""The cache commands."""

from datetime import UTC, datetime

import typer

from slopguard.cli.output import deliver, say
from slopguard.core.safety import printable
from slopguard.store.cache import cache_info, clear_cache
from slopguard.store.cache_folders import cache_folders, clear_folder

app = typer.Typer(help="Inspect or clear the caches.", no_args_is_help=True)


@app.command()
def info() -> None:
    """Show where each cache is and what it holds."""
    cache = cache_info()
    rows = {"path": str(cache.path), "size": f"{cache.size:,} bytes"}
    if cache.problem:
        rows["problem"] = f"{cache.problem}; `slopguard cache clear` starts afresh"
    else:
        rows["entries"] = f"{cache.found} found, {cache.absent} absent"
    if cache.oldest is not None:
        rows["oldest"] = f"{datetime.fromtimestamp(cache.oldest, UTC):%Y-%m-%d %H:%M} UTC"
    text = "".join(f"{label:<8} {printable(value)}\n" for label, value in rows.items())
    for each in cache_folders():
        text += f"{each.holds:<8} {printable(str(each.path))}, {each.size:,} bytes\n"
    deliver(lambda stream: stream.write(text))


@app.command()
def clear() -> None:
    """Delete the caches: index answers, the guarded installers', wheels' text and clones."""
    clear_cache()
    for each in cache_folders():
        clear_folder(each)
    say("The cache is empty.")

"""`agentic ui`, which serves the saved runs to a browser on this machine."""

import importlib.util
import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress

import click

from agentic._analysis import join
from agentic._render.outline import plain
from agentic._viewer.server import identity
from agentic._viewer.server.library import Library
from agentic.cli.selection import dir_option
from agentic.cli.terminal import Trouble


@click.command(epilog="Example: agentic ui 3a39")
@click.argument("run", required=False)
@dir_option
@click.option("--port", type=click.IntRange(0, 65535), help="On 127.0.0.1.  [default: the same each time]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(run: str | None, folders: Sequence[str], port: int | None, no_browser: bool) -> None:
    """Browse, search, chart and review runs in a browser, and follow live ones. With a RUN, start at that one."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn"))):
        raise Trouble("this command needs an extra: pip install 'agentic-trace[ui]'. `agentic report` needs none")
    from agentic._viewer.server.app import serve
    from agentic._viewer.server.guard import Access

    library, path = _library_and_path(run, folders)
    try:
        listener = identity.listen(library.folders, port)
    except OSError as error:
        raise Trouble(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Name another --port") from None
    port = listener.getsockname()[1]
    access = Access(identity.key_for(library.folders, port, os.path.join(click.get_app_dir("agentic"), "ui-secret")))
    address = f"http://127.0.0.1:{port}{path}#token="
    click.echo(f"Serving {plain(', '.join(library.folders), 1000)}. Ctrl-C stops it.", err=True)
    for folder in library.folders:
        if not os.path.isdir(folder):
            click.echo(f"There is no folder {plain(folder, 1000)} yet. Waiting for its first run.", err=True)
    click.echo(address + access.token)
    if not no_browser:  # on a thread, as some browsers return only when they are closed
        threading.Thread(target=webbrowser.open, args=(address + access.ticket(),), daemon=True).start()
    if run is None:  # so that the list is ready by the time the browser is
        threading.Thread(target=library.listing, daemon=True).start()
    with listener, suppress(KeyboardInterrupt):
        serve(library, access, listener)


def _library_and_path(run: str | None, folders: Sequence[str]) -> tuple[Library, str]:
    """Return the runs to serve, and the path of the first page. If RUN is a file, its folder is served too."""
    if run is None:
        return Library(folders), "/"
    file = join.find(run, folders, whole_trace=False)[0]
    library = Library([os.path.dirname(file), *folders] if os.path.isfile(run) else folders)
    return library, f"/run?id={library.id_of(file)}"

"""`agentic demo`, which runs a small agent and shows what was recorded."""

import importlib.util
import os
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import click

import agentic
from agentic._settings import configuration
from agentic.cli.terminal import style
from agentic_exporters.otlp.destination import Destination


@click.command(epilog="Example: agentic demo src --endpoint http://127.0.0.1:4318")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--endpoint", metavar="URL", help="Also export over OTLP, as to Jaeger.")
@click.option("--model", help="A model of OpenAI's, or of the server at --base-url.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server.")
def demo(folder: Path | None, endpoint: str | None, model: str | None, base_url: str | None) -> None:
    """Run a small agent that surveys a FOLDER of source code (by default, this package)."""
    import asyncio

    from agentic.cli.demo_agent import Surveyor

    if base_url and not model:
        raise click.UsageError("--base-url needs --model")
    folder = (folder or Path(agentic.__file__).parent).resolve()
    try:
        agentic.configure(endpoint=endpoint, service_name=os.environ.get("OTEL_SERVICE_NAME") or "agentic-demo")
    except (TypeError, ValueError) as error:
        raise click.BadParameter(str(error), param_hint="--endpoint") from None
    failure = None
    try:
        asyncio.run(Surveyor(folder, _runtime(model, base_url)).survey(folder.name))
    except Exception as error:
        failure = error
    run = Surveyor.survey.context
    if run is None:
        raise click.ClickException(str(failure))

    _heading("The run" if model else "The run (no --model was named, so a scripted stand-in answered)")
    click.echo(run.tree())
    if run.usage.total_tokens:
        click.echo(f"\nTokens: {run.usage.input_tokens} in, {run.usage.output_tokens} out")
    model_callers = [node for node in run.walk() if node.llm_calls]
    if model_callers:
        node = model_callers[-1]
        _heading(f"What the model was given at {node.path}")
        click.echo(f"{node.llm_calls[0].context}\n\n{node.llm_calls[0].content[0]['text']}")
    _show_locations(run)
    if failure is not None:
        raise click.ClickException(f"the agent failed: {run.error}")


def _runtime(model: str | None, base_url: str | None) -> agentic.Runtime:
    """Return the runtime of the named model, or of the scripted stand-in if none was named."""
    from agentic.cli.demo_agent import stand_in

    if model is None:
        return agentic.Runtime(stand_in, model="scripted-stand-in")
    from agentic.providers import OpenAIRuntime

    # OpenAI's newer models take only the first name, and some compatible servers only the second.
    limit = {"max_tokens": 80} if base_url else {"max_completion_tokens": 2000}
    return OpenAIRuntime(model, base_url=base_url, options=limit)


def _show_locations(run: agentic.Context) -> None:
    """Print where the run was saved and exported, and how to open it."""
    delivered = agentic.flush()
    settings = configuration.settings
    _heading("Where it is")
    files = sorted(Path(settings.log_dir).glob(f"*_{run.trace_id}_*"))
    for file in files:
        click.echo(file.relative_to(Path.cwd()) if Path.cwd() in file.parents else file)
    if not files:
        click.echo("No files were saved.")
    if settings.destination is None:
        click.echo("Not exported. To see it in Jaeger: docker compose up -d, then --endpoint http://127.0.0.1:4318")
    elif delivered and isinstance(settings.destination, Destination):
        host = urlsplit(settings.destination.url).hostname or ""
        if ":" in host:  # an IPv6 address
            host = f"[{host}]"
        click.echo(f"In Jaeger: http://{host}:16686/trace/{run.trace_id}")
    elif files and not delivered:
        raise click.ClickException(f"the trace didn't reach {settings.destination}")
    if files:
        _heading("To open it in a browser")
        if importlib.util.find_spec("starlette") is None or importlib.util.find_spec("uvicorn") is None:
            click.echo("pip install 'agentic-trace[ui]'")
        click.echo(f"{_own_command()} ui {run.trace_id[:8]}")


def _own_command() -> str:
    """Return the command by which this program was started. Under `make demo`, `agentic` isn't on the PATH."""
    program = sys.argv[0]
    if program.endswith("__main__.py"):
        return f"{shlex.quote(sys.executable)} -m agentic"
    return "agentic" if shutil.which("agentic") == program else shlex.quote(program)


def _heading(text: str) -> None:
    click.echo("\n" + style(text, bold=True))

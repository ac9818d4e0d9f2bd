"""The `tempo` command. Each command imports what it needs when it runs, so that help is quick."""

import io
import logging
import sys

import typer

from tempo_bench.cli import bench, models, studies, world

app = typer.Typer(
    help="Tempo: a testbed for models that integrate information in time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(world.list_all)
for _command in (
    world.show,
    bench.bench,
    bench.report,
    models.train,
    models.predict,
    studies.analyze,
    studies.reproduce,
):
    app.command()(_command)


def main() -> None:
    """Exit with 1 if a run failed, and with 2 on bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console or a pipe may lack characters that labels, file names and Tempo's texts have.
        sys.stdout.reconfigure(errors="backslashreplace")
    notices = logging.StreamHandler()
    notices.setFormatter(logging.Formatter("tempo: %(message)s"))
    logging.getLogger("tempo_bench").addHandler(notices)
    try:
        app()
    except (ValueError, OSError, MemoryError, ImportError, SyntaxError) as error:
        print(f"tempo: error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logging.getLogger("tempo_bench").removeHandler(notices)

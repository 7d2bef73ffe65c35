"""The `trailbeam` command."""

import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from .render.text import printable

# Each is `module:name`, a function or a Typer app. Only the one that runs is imported,
# so that a client command does not pay for the store and the web server.
COMMANDS = {
    "problems": "commands.problems:problems",
    "check": "commands.problems:check",
    "show": "commands.show:show",
    "journey": "commands.journey:journey",
    "find": "commands.find:find",
    "stuck": "commands.stuck:stuck",
    "duplicates": "commands.duplicates:duplicates",
    "queues": "commands.queues:app",
    "sync": "sync.command:sync",
    "traces": "commands.traces:app",
    "mcp": "mcp.command:mcp",
    "export": "commands.transfer:export",
    "import": "commands.transfer:import_",
    "serve": "admin.serve:serve",
    "token": "admin.tokens:app",
    "backup": "admin.maintenance:backup",
    "copy": "admin.copying:copy",
    "forget": "admin.maintenance:forget",
    "rebuild": "admin.maintenance:rebuild",
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            self.commands = dict.fromkeys(COMMANDS, self)  # Typer draws "Did you mean" from these keys
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command = getattr(import_module(f"{__name__}.{module}"), name)
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        if isinstance(command, typer.Typer):
            holder.add_typer(command, name=cmd_name)
        else:
            holder.command(cmd_name)(command)
        return typer.main.get_group(holder).commands[cmd_name]


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def trailbeam(
    ctx: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """What happened to this SQS message, and why?"""
    if version:
        print("trailbeam", import_module("importlib.metadata").version("trailbeam-server"))
        raise typer.Exit
    if ctx.invoked_subcommand is None:
        print(ctx.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command line. A `typer.TyperException` is printed as one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(arguments, prog_name="trailbeam", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader went away, as with `| head`. Python flushes again at exit, which would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except typer.TyperException as error:
        message = error.format_message()
        # A usage error quotes what was typed, which may be a secret URL in the wrong place.
        words = sys.argv[1:] if arguments is None else arguments
        is_misplaced = "serve" in words[:1] and "extra argument" in message
        secret = r"postg\w*(?:\+\w+)?:/+|password=" + ("|://" if is_misplaced else "")
        for word in words:
            if url := re.search(f"(?:{secret})(.+)", word, re.IGNORECASE | re.DOTALL):
                message = message.replace(url[1], "...").replace(repr(url[1])[1:-1], "...")
        # A command group that is run without a subcommand raises its help text as the error.
        is_help = message.startswith("Usage: ")
        print(message if is_help else f"trailbeam: {printable(message)}", file=sys.stderr)
        status = error.exit_code
    except typer.Abort:
        status = 130
    sys.exit(status or 0)

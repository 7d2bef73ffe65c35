"""Gives a list command one option for each filter of its list."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any

from typer import Option

from trailbeam_server.lists.filters import Filter, ListName, filters_of

from .client import Json, Refusal

# More choices than this would fill the help. The server lists them when a value is wrong.
MAX_CHOICES_IN_HELP = 8

Command = Callable[..., None]


def option_names(filter_: Filter, list_name: ListName | None) -> list[str]:
    """Returns the names of a filter's option, the preferred one first."""
    names = [
        list_name and filter_.list_options.get(list_name),
        *filter_.options,
        f"--{filter_.name.replace('_', '-')}",
    ]
    return list(dict.fromkeys(filter(None, names)))


def _parameter(filter_: Filter, list_name: ListName | None) -> inspect.Parameter:
    names, type_, help_ = option_names(filter_, list_name), filter_.type, filter_.description
    if 0 < len(type_.choices) <= MAX_CHOICES_IN_HELP:
        help_ += f" [{', '.join(type_.choices)}]"
    annotation: Any
    if type_.kind == "boolean":
        pairs = [f"{name}/--no-{name.removeprefix('--')}" for name in names]
        annotation = Annotated[bool | None, Option(*pairs, help=help_, show_default=False)]
    else:
        # The server parses the value, so that it is written the same way as in the API.
        value = list[str] if type_.comma_separated else str
        annotation = Annotated[value | None, Option(*names, metavar=type_.kind.upper(), help=help_)]
    return inspect.Parameter(
        f"filter_{filter_.name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def with_filters(of: ListName | Sequence[Filter]) -> Callable[[Command], Command]:
    """Replaces a command's keyword-only `filters` with the options, and fills it with those that are set."""
    list_name, filters = (of, filters_of(of)) if isinstance(of, str) else (None, of)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given: Json = {}
            for each in filters:
                if (value := arguments.pop(f"filter_{each.name}")) not in (None, []):
                    given[each.name] = ",".join(value) if isinstance(value, list) else value
            try:
                command(filters=given, **arguments)
            except Refusal as refusal:
                refusal.name_options({each.name: option_names(each, list_name)[0] for each in filters})
                raise

        parameters = []
        for own in inspect.signature(command).parameters.values():
            parameters += (
                [_parameter(each, list_name) for each in filters] if own.name == "filters" else [own]
            )
        # Typer reads both of these to find a command's options.
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate

"""Implements the `search` and `execute` tools on top of the HTTP API."""

from functools import cached_property

from typer import TyperException

from trailbeam_server.param_types import unknown_name

from ..catalog import Operation, operations_of
from ..client import Client, Json, path_segment
from .display import without_display, without_made_up_trace_id
from .searching import search
from .truncate import MAX_RESULT_BYTES, size_of, truncated

Value = str | int | float | bool
Values = dict[str, Value | list[Value] | None]

DEFAULT_LIMIT = 20


class Tools:
    def __init__(self, client: Client, team: str | None) -> None:
        self._client, self._team = client, team

    @cached_property
    def _operations(self) -> dict[str, Operation]:
        """The API's operations, fetched on first use so that the agent can start before the server."""
        return operations_of(self._client)

    def search(self, query: str) -> Json:
        return search(list(self._operations.values()), query)

    def execute(self, endpoint: str, parameters: Values, part: str, offset: int, where: Values) -> Json:
        operation = self._find_operation(endpoint.strip())
        asked = self._validate(operation, parameters)
        path = operation.path
        for name, parameter in operation.parameters.items():
            if parameter["in"] == "path":
                path = path.replace(f"{{{name}}}", path_segment(str(asked.pop(name))))
        if not operation.is_json:
            return truncated(self._client.text(path, asked), part, offset, where)
        if "cursor" not in operation.parameters:
            answer = without_display(self._client.get(path, asked))
            if operation.name == "timeline":
                answer["events"] = [without_made_up_trace_id(event) for event in answer["events"]]
            return truncated(answer, part, offset, where)
        page = self._page(path, asked)
        if page["next_cursor"] is None:
            return truncated(page, part, offset, where)
        more = f"There is more, even if this page is short or empty: set cursor={page['next_cursor']}"
        return truncated(page, part, offset, where, {"more": more})

    def _find_operation(self, endpoint: str) -> Operation:
        for operation in self._operations.values():
            if endpoint in (operation.name, operation.path):
                return operation
        raise TyperException(unknown_name("endpoint", endpoint, self._operations))

    def _validate(self, operation: Operation, parameters: Values) -> Json:
        """Returns the parameters to send. Raises for an unknown or missing one, or for another team."""
        asked = {name: value for name, value in parameters.items() if value is not None}
        for name, value in asked.items():
            if name not in operation.parameters:
                raise TyperException(unknown_name("parameter", name, operation.parameters))
            if (
                isinstance(value, list)
                and len(value) != 1
                and operation.parameters[name]["schema"].get("type") != "array"
            ):
                raise TyperException(f"{name} takes one value. {operation.parameters[name]['description']}")
        asked = {
            name: value[0] if isinstance(value, list) and len(value) == 1 else value
            for name, value in asked.items()
        }
        for name, parameter in operation.parameters.items():
            if parameter["required"] and not str(asked.get(name, "")).strip():
                raise TyperException(f"{name} is required in parameters. {parameter['description']}")
        if self._team and str(asked.pop("team", self._team)).strip().lower() != self._team.strip().lower():
            raise TyperException(f"only the team {self._team} can be read here")
        return asked

    def _page(self, path: str, asked: Json) -> Json:
        """Fetches a page, lowering `limit` until it fits in a reply.

        Truncating the page here would hide items that its cursor has already passed.
        """
        limit = asked.get("limit", DEFAULT_LIMIT)
        while True:
            page: Json = without_display(self._client.get(path, asked | {"limit": limit}))
            size = size_of(page)
            if size <= MAX_RESULT_BYTES or limit == 1:
                return page
            longest = max(len(value) for value in page.values() if isinstance(value, list))
            before = limit if isinstance(limit, int) else longest
            limit = max(1, min(before * 3 // 4, longest * MAX_RESULT_BYTES // size))

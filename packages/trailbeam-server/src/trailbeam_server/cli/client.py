"""The HTTP client that the commands use to call the API."""

import csv
import io
from collections.abc import Mapping
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import httpx
import typer

from trailbeam_server.timeline.model.event_ids import event_number

DEFAULT_ENDPOINT = "http://127.0.0.1:4318"
MAX_PAGE = 1000
TIMEOUT = httpx.Timeout(60, connect=5)

# The options that set an API parameter. The message lists add theirs in `filter_options`.
OPTIONS = {
    "lambda_timeout_s": "--lambda-timeout",
    "service_name": "--service",
    "min_duration": "--min-duration",
    "max_duration": "--max-duration",
    "http_status_code": "--http-status",
    **{
        name: f"--{name}"
        for name in ("queue", "team", "from", "to", "completeness", "sort", "severity", "status")
    },
}

Json = dict[str, Any]


class CsvRows(NamedTuple):
    """A list in CSV. The server has already escaped the cells."""

    columns: list[str]
    rows: list[list[str]]
    more: bool
    caveat_codes: frozenset[str] = frozenset()
    match: str | None = None  # exact, looser or none, if a value was searched for


class Refusal(typer.TyperException):
    """An error that the server answered with."""

    def __init__(self, cause: str, status: int) -> None:
        super().__init__(cause)
        self.cause = cause  # in the API's own words
        self.status = status
        self.name_options(OPTIONS)

    def name_options(self, options: Mapping[str, str]) -> None:
        """Replaces the parameter that the error starts with by the option that the user typed."""
        subject, space, rest = self.cause.partition(" ")
        if subject in options:
            self.message = f"{options[subject]}{space}{rest}"


def path_segment(text: str) -> str:
    # A bare `..` would be resolved as a path.
    return quote(text, safe="", errors="surrogateescape").replace(".", "%2E")


def _base_url(endpoint: str) -> httpx.URL:
    text = endpoint.strip().rstrip("/").removesuffix("/v1/traces") or DEFAULT_ENDPOINT
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise typer.BadParameter(f"{endpoint!r} is not a URL such as {DEFAULT_ENDPOINT}", param_hint="--endpoint")


class Client:
    def __init__(self, endpoint: str, token: str | None, team: str | None) -> None:
        url = _base_url(endpoint)
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise typer.BadParameter("it holds a character that no token has", param_hint="--token")
        self._address = url.copy_with(userinfo=b"")
        self._team = team
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT,
            # A company's HTTP_PROXY cannot reach this machine's loopback.
            trust_env=url.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, parameters: Mapping[str, Any] | None = None) -> Json:
        return self._answer(self._get(path, parameters))

    def text(self, path: str, parameters: Mapping[str, Any]) -> str:
        response = self._get(path, parameters)
        if not response.is_success:
            self._answer(response)
        return response.text

    def post(self, path: str, body: bytes) -> Json:
        headers = {"Content-Type": "application/json"}
        return self._answer(self._call("POST", path, content=body, headers=headers))

    def change(self, method: str, path: str, body: Json | None = None) -> Json:
        """Calls an endpoint of the API that changes something for the client's team."""
        return self._answer(
            self._call(method, path, json=body, params={"team": self._team} if self._team else {})
        )

    def timeline(self, message_id: str, parameters: Mapping[str, Any]) -> Json:
        return self.get(f"/api/messages/{path_segment(message_id)}", parameters)

    def whole_timeline(self, message_id: str, parameters: Mapping[str, Any]) -> Json:
        """Returns a timeline with every event, from as many pages as that takes."""
        whole = self.timeline(message_id, parameters)
        pages, following = [], whole["next_from_event"]
        while following:
            pages.append(self.timeline(message_id, {**parameters, "from_event": following}))
            following = pages[-1]["next_from_event"]
        if not pages:
            return whole
        groups: dict[int, Json] = {}
        for group in (group for page in pages for group in page["groups"]):
            groups.setdefault(group["id"], group | {"events": []})["events"] += group["events"]
        edges = [edge for page in pages for edge in page["order"]["edges"]]
        edges.sort(key=lambda edge: (event_number(edge["from"]), event_number(edge["to"])))
        return pages[-1] | {
            **{
                key: [each for page in pages for each in page[key]]
                for key in ("events", "folds", "delivery_details")
            },
            "groups": list(groups.values()),
            "order": pages[-1]["order"] | {"edges": edges},
            "notices": [each for each in pages[-1]["notices"] if each["code"] != "events_omitted"],
            "omitted_events": [],
        }

    def trace(self, trace_id: str) -> Json:
        """Returns a trace with every span, from as many answers as that takes."""
        # The leading space stops an ID such as `facets` from matching another endpoint's path.
        path = f"/api/traces/{path_segment(' ' + trace_id)}"
        whole = self.get(path)
        while whole["next_offset"]:
            page = self.get(path, {"offset": whole["next_offset"]})
            whole = page | {"spans": whole["spans"] + page["spans"]}
        return whole

    def messages(self, path: str, parameters: Mapping[str, Any], limit: int | None) -> Json:
        return self.listing(path, "messages", parameters, limit)

    def queues(self, parameters: Mapping[str, Any]) -> Json:
        """Returns the report on every queue that matches, from as many pages as that takes."""
        whole = self.get("/api/queues", parameters)
        while cursor := whole.get("next_cursor"):
            page = self.get("/api/queues", {**parameters, "cursor": cursor})
            whole |= {"queues": whole["queues"] + page["queues"], "next_cursor": page["next_cursor"]}
        return whole

    def listing(
        self,
        path: str,
        field: str,
        parameters: Mapping[str, Any],
        limit: int | None,
        page_size: int = MAX_PAGE,
    ) -> Json:
        """Returns a list's answer with up to `limit` items. Only a null cursor ends it."""
        items: list[Json] = []
        first: Json = {}
        cursor = None
        while True:
            wanted = page_size if limit is None else min(page_size, limit - len(items))
            page = self.get(path, {**parameters, "limit": wanted, "cursor": cursor})
            first = first or page  # a later page's total leaves out the pages before it
            items += page[field]
            if "caveats" in page:
                # The last page's are the latest, and say whether the list stayed whole.
                first["caveats"] = page["caveats"]
            cursor = page["next_cursor"]
            if cursor is None or (limit is not None and len(items) >= limit):
                return first | {field: items, "next_cursor": cursor, "more": cursor is not None}

    def csv_page(self, path: str, parameters: Mapping[str, Any]) -> tuple[CsvRows, str | None]:
        """Returns one answer in CSV, and the cursor of the next page."""
        response = self._get(path, {**parameters, "format": "csv"})
        if not response.headers.get("content-type", "").startswith("text/csv"):
            self._answer(response)
            raise typer.TyperException(f"the server at {self._address} is too old to write CSV; upgrade it")
        # One cell holds all of a message's tags, which can pass the module's default limit.
        csv.field_size_limit(max(csv.field_size_limit(), len(response.text)))
        columns, *rows = csv.reader(io.StringIO(response.text, newline=""))
        cursor = response.headers.get("next-cursor")
        codes = frozenset(response.headers.get("caveats", "").split(",")) - {""}
        return CsvRows(columns, rows, cursor is not None, codes, response.headers.get("match")), cursor

    def csv_listing(self, path: str, parameters: Mapping[str, Any], limit: int | None) -> CsvRows:
        """Returns up to `limit` rows of a list in CSV, from as many pages as that takes."""
        rows: list[list[str]] = []
        cursor = None
        while True:
            wanted = MAX_PAGE if limit is None else min(MAX_PAGE, limit - len(rows))
            page, cursor = self.csv_page(path, {**parameters, "limit": wanted, "cursor": cursor})
            rows += page.rows
            if cursor is None or (limit is not None and len(rows) >= limit):
                return page._replace(rows=rows)

    def _get(self, path: str, parameters: Mapping[str, Any] | None) -> httpx.Response:
        asked = {"team": self._team, **(parameters or {})}
        return self._call(
            "GET", path, params={key: value for key, value in asked.items() if value is not None}
        )

    def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            return self._http.request(method, path, **request)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise typer.TyperException(f"cannot ask for that: {error}") from None
        except httpx.HTTPError as error:
            raise typer.TyperException(
                f"no answer from {self._address} ({error or type(error).__name__}); "
                "start `trailbeam serve`, or set TRAILBEAM_ENDPOINT"
            ) from None

    def _answer(self, response: httpx.Response) -> Json:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        # Only ingest's answer may be empty.
        if isinstance(answer, dict) and (answer or response.request.method == "POST"):
            if response.is_success:
                return answer
            if cause := answer.get("error") or answer.get("message"):
                hint = "; set TRAILBEAM_TOKEN or pass --token" if response.status_code == 401 else ""
                raise Refusal(f"{cause}{hint}", response.status_code)
        raise typer.TyperException(
            f"{self._address} does not answer as Trailbeam does (HTTP {response.status_code}); "
            "check TRAILBEAM_ENDPOINT"
        )

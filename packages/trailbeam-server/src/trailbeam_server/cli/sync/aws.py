"""Makes the calls to AWS, and says why one failed. No other module of the server imports botocore."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeVar

import botocore.session
import typer
from botocore import exceptions, xform_name
from botocore.config import Config
from botocore.parsers import ResponseParserError

from trailbeam_server.timeline.model.aws_facts import Unread, UnreadCause

from ..client import Json
from .policy import Action

T = TypeVar("T")
R = TypeVar("R")

THREADS = 8
# After this many calls in a row have used up their retries, their action is not tried again in that round.
MAX_FAILURES = 3
# botocore's standard mode backs off exponentially, with jitter.
_CONFIG = Config(retries={"mode": "standard", "total_max_attempts": 5}, connect_timeout=5, read_timeout=20)

# Parts of error codes, in lower case. Each service has its own spelling.
_EXPIRED = ("expiredtoken", "tokenrefreshrequired")
_WRONG_CLOCK = ("requestexpired", "requesttimetooskewed")
_REFUSED = ("invalidclienttokenid", "unrecognizedclient", "invalidsecurity", "signature")
_MISSING = ("notfound", "nonexistentqueue", "queuedoesnotexist")
# The parameters that name one resource, which may have been deleted since it was listed.
_RESOURCES = {"QueueUrl", "SourceArn", "FunctionName", "Name", "SubscriptionArn", "EventBusName"}
_CAUSES: dict[UnreadCause, tuple[str, ...]] = {
    "denied": ("accessdenied", "authorizationerror", "notauthorized", "forbidden"),
    "throttled": ("throttl", "toomanyrequests", "requestlimitexceeded"),
    "unsupported": ("unsupported", "invalidaction", "unknownoperation", "notimplemented"),
}
_STATUSES: dict[int, UnreadCause] = {403: "denied", 429: "throttled", 404: "unsupported", 501: "unsupported"}


class CredentialsError(typer.TyperException):
    """No call can succeed until the user's credentials or configuration change."""


class ErrorWording(NamedTuple):
    text: str
    advice: str  # to append, with its separator; empty if there is none


class CallError(Exception):
    """One call failed. `missing` means that what it asked about has been deleted since it was listed."""

    def __init__(
        self, action: Action, cause: UnreadCause, detail: str, missing: bool = False, advice: str = ""
    ) -> None:
        super().__init__(f"{action} {'failed' if cause == 'failed' else f'is {cause}'} ({detail})")
        self.unread, self.missing = Unread(action, cause), missing
        self.wording = ErrorWording(str(self), advice)


@contextmanager
def _explaining_credentials() -> Iterator[None]:
    try:
        yield
    except exceptions.NoCredentialsError:
        raise CredentialsError(
            "no AWS credentials were found; pass --profile, or set AWS_PROFILE or AWS_ACCESS_KEY_ID"
        ) from None
    except (exceptions.SSOError, exceptions.TokenRetrievalError):
        raise CredentialsError("the AWS SSO session has expired or is missing; run `aws sso login`") from None
    # botocore raises RuntimeError for refreshed credentials that have already expired.
    except (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError, ValueError, OSError) as error:
        cause = " ".join(str(error).split())
        raise CredentialsError(f"cannot use the AWS credentials or configuration: {cause}") from None


class Aws:
    """A session with the user's usual credentials. Threads may share it."""

    def __init__(self, profile: str | None) -> None:
        self._session = botocore.session.Session(profile=profile)
        self._clients: dict[tuple[str, str], Any] = {}
        self._lock = threading.Lock()
        self._failures: dict[tuple[str, Action], list[CallError]] = {}
        self.errors: Counter[tuple[str, ErrorWording]] = Counter()  # by region

    def default_region(self) -> str | None:
        # The AWS CLI prefers AWS_REGION, which botocore does not read.
        with _explaining_credentials():
            return os.environ.get("AWS_REGION") or self._session.get_config_variable("region")

    def begin_round(self) -> None:
        """Forgets the failures so far, and checks that there are credentials."""
        self._failures.clear()
        self.errors.clear()
        with _explaining_credentials():
            if (credentials := self._session.get_credentials()) is None:
                raise exceptions.NoCredentialsError
            credentials.get_frozen_credentials()

    def call(self, region: str, action: Action, **parameters: Any) -> Json:
        """Returns AWS's answer, or raises `CallError`."""
        service, operation = action.split(":")
        method = getattr(self._client(service, region), xform_name(operation))
        failures = self._failures.setdefault((region, action), [])
        if len(failures) >= MAX_FAILURES:
            raise self.noted(region, failures[-1].with_traceback(None))
        try:
            answer: Json = method(**parameters)
        except exceptions.ClientError as error:
            failure = _call_error(action, region, error, bool(_RESOURCES & parameters.keys()))
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            failure = CallError(action, "failed", self._no_answer(service, region, error))
        except ResponseParserError:
            failure = CallError(action, "failed", "the answer is not AWS's")
        except (exceptions.BotoCoreError, RuntimeError):
            with _explaining_credentials():
                raise
        else:
            failures.clear()
            return answer
        if failure.missing:
            raise failure
        # A denial may be for one resource only, and takes no retries.
        if failure.unread.cause != "denied":
            failures.append(failure)
        raise self.noted(region, failure)

    def noted(self, region: str, error: CallError) -> CallError:
        """Counts an error, so that the user is told of it, and returns it."""
        with self._lock:
            self.errors[region, error.wording] += 1
        return error

    def items(
        self, region: str, action: Action, key: str, token: str = "NextToken", **parameters: Any
    ) -> Iterator[Any]:
        """Yields the items of every page. `token` is the parameter that asks for the next."""
        while True:
            page = self.call(region, action, **parameters)
            yield from page.get(key, ())
            following = page.get("NextToken") or page.get("NextMarker")
            if not following:
                return
            if following == parameters.get(token):
                raise self.noted(region, CallError(action, "failed", "it gave the same page twice"))
            parameters[token] = following

    def _client(self, service: str, region: str) -> Any:
        with self._lock, _explaining_credentials():
            if (service, region) not in self._clients:
                self._clients[service, region] = self._session.create_client(service, region, config=_CONFIG)
            return self._clients[service, region]

    def _no_answer(self, service: str, region: str, error: Exception) -> str:
        host = self._client(service, region).meta.endpoint_url.rpartition("@")[2]
        return f"no answer from {host}: {type(error).__name__}"

    def unknown_region_hint(self, region: str) -> str:
        """Returns a clause to add to an error if botocore does not know the region. It may only be new."""
        known = [
            each
            for partition in self._session.get_available_partitions()
            for each in self._session.get_available_regions("sqs", partition)
        ]
        if region in known:
            return ""
        nearest = "".join(f"; did you mean {each}?" for each in get_close_matches(region, known, 1))
        return f", and {region} is not a known region{nearest}"

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def _call_error(
    action: Action, region: str, error: exceptions.ClientError, names_resource: bool
) -> CallError:
    """Returns the error of one call, or raises `CredentialsError` if every other call would fail too."""
    described = error.response.get("Error", {})
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    code = str(described.get("Code") or status)
    code = f"HTTP {code}" if code.isdecimal() else code

    def is_any(parts: Iterable[str]) -> bool:
        return any(part in code.lower() for part in parts)

    if is_any(_EXPIRED):
        raise CredentialsError(f"the AWS credentials have expired ({code}); renew them") from None
    if is_any(_WRONG_CLOCK) or str(described.get("Message")).startswith(
        ("Signature expired", "Signature not")
    ):
        raise CredentialsError("AWS refuses requests because this machine's clock is wrong; set it") from None
    if is_any(_REFUSED):
        detail = f"{code}: check the credentials, and that the account has enabled {region}"
        return CallError(action, "denied", detail)
    cause = next((cause for cause, parts in _CAUSES.items() if is_any(parts)), None)
    cause = cause or _STATUSES.get(status, "failed")
    advice = "; `trailbeam sync --print-policy` prints what to allow" if cause == "denied" else ""
    return CallError(action, cause, code, is_any(_MISSING) and names_resource, advice)


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yields the results in order. If one raises, the work that has not begun is dropped."""
    with ThreadPoolExecutor(THREADS) as threads:
        try:
            yield from threads.map(work, items)
        finally:
            threads.shutdown(cancel_futures=True)

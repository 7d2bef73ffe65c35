"""Records botocore's SQS calls and publishes. The aiobotocore and kombu integrations build on it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from botocore.client import BaseClient

from trailbeam._guard import guarded
from trailbeam._integrations.botocore_parser import ParserFactory
from trailbeam._integrations.patch import Patch
from trailbeam._recording import publish_call, sqs_call
from trailbeam._recording.aws_call import AwsCall
from trailbeam._sqs.attributes import Params

# The call that is under way, for botocore's event handlers.
call_context: ContextVar[AwsCall | None] = ContextVar("trailbeam.call", default=None)
# The attribute of a client that holds the operations for which our event handlers are registered.
_WATCHED = "_trailbeam_operations"
# The service of each operation that is recorded.
_SERVICES = dict.fromkeys(sqs_call.KINDS, "sqs") | publish_call.SERVICES


def begin(client: BaseClient, operation: str, params: Params) -> AwsCall | None:
    """Starts recording a client's call. Returns None if the call is not to be recorded."""
    if operation in client.__dict__.get(_WATCHED, ()) or (
        operation in _SERVICES and _watch(client, operation)
    ):
        begin_call = sqs_call.begin if operation in sqs_call.KINDS else publish_call.begin
        return begin_call(operation, params, client.meta.region_name)
    return None


def _make_api_call(
    client: BaseClient, proceed: Callable[[str, Params], Any], operation_name: str, api_params: Params
) -> Any:
    call = begin(client, operation_name, api_params)
    if call is None:
        return proceed(operation_name, api_params)
    token = call_context.set(call)
    try:
        response = proceed(operation_name, api_params.copy() if call.kind == "receive" else api_params)
    except BaseException as error:
        call.failed(error)
        raise
    finally:
        call_context.reset(token)
    call.answered(response)
    return response


@guarded
def _watch(client: BaseClient, operation: str) -> bool:
    """Adds the event handlers that an operation needs. Returns False if the client is another service's."""
    service = client.meta.service_model.service_name
    if service != _SERVICES[operation]:
        return False
    events = client.meta.events
    events.register("response-received", _note_attempt, unique_id="trailbeam-attempt")
    if operation == "ReceiveMessage":
        # A handler for every operation, registered last, runs after all others. So the program's handlers
        # and botocore's Stubber see the caller's own parameters.
        events.register_last(
            "before-parameter-build", _add_required_attributes, unique_id="trailbeam-attributes"
        )
    endpoint: Any = getattr(client, "_endpoint", None)
    factory = getattr(endpoint, "_response_parser_factory", None)
    if service == "sqs" and factory and _WATCHED not in vars(client):
        endpoint._response_parser_factory = ParserFactory(factory, call_context.get)
    vars(client).setdefault(_WATCHED, set()).add(operation)
    return True


def _add_required_attributes(params: dict[str, Any], event_name: str, **_: object) -> None:
    if event_name.endswith(".ReceiveMessage") and isinstance(call := call_context.get(), sqs_call.SqsCall):
        call.add_required_attributes(params)


def _note_attempt(response_dict: dict[str, Any] | None = None, **_: object) -> None:
    if call := call_context.get():
        call.attempted(response_dict.get("status_code") if response_dict else None)


HOOKS = [Patch(BaseClient, "_make_api_call", _make_api_call)]

"""The hooks in kombu's SQS transport.

Under an event loop, as in most Celery workers, kombu makes receives and no-ack deletes with its own HTTP
client. All its other calls pass through botocore.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from botocore.exceptions import ClientError
from botocore.parsers import create_parser
from kombu.asynchronous.aws.sqs.connection import AsyncSQSConnection
from kombu.transport.SQS import Channel
from vine import transform

from trailbeam._guard import guarded
from trailbeam._integrations.botocore import call_context
from trailbeam._integrations.call_observer import CallObserver
from trailbeam._integrations.patch import Patch
from trailbeam._integrations.tasks import describe_task, seconds_until
from trailbeam._model.records import SpanAttributes
from trailbeam._recording import sqs_call
from trailbeam._recording.aws_call import AwsCall
from trailbeam._recording.tags import Tagger
from trailbeam._recording.work import current_work
from trailbeam._sqs.attributes import Params
from trailbeam._sqs.task_envelopes import celery_headers, decode_body


def _describe(tagger: Tagger, body: object, *, for_worker: bool) -> SpanAttributes:
    headers = celery_headers(decode_body(body))
    if not headers:
        return {}
    attributes = describe_task(tagger, headers["task"], "celery_task_id", headers.get("id"))
    if for_worker:
        attributes |= {
            "trailbeam.expects_outcome": True,
            "trailbeam.countdown_s": _countdown_s(headers.get("eta")),
        }
    return attributes


def _countdown_s(eta: Any) -> int | None:
    try:
        due = datetime.fromisoformat(eta)
    except (TypeError, ValueError):
        return None
    # Without a time zone, the time means whatever the worker's settings say.
    return seconds_until(due.timestamp()) if due.tzinfo else None


def _describe_tasks(call: sqs_call.SqsCall) -> None:
    # Only a worker runs the tasks that it receives. A script, or a task that drains a queue, does not.
    in_worker = "celery.worker.consumer" in sys.modules and current_work() is None
    call.describe = functools.partial(_describe, for_worker=in_worker and call.kind == "receive")


_observer = CallObserver(_describe_tasks)


def _get_client(channel: Any, proceed: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    client = proceed(*args, **kwargs)
    _observer.watch(client)
    return client


def _receive_message(
    connection: Any,
    proceed: Callable[..., Any],
    queue: object,
    queue_url: str,
    number_messages: int = 1,
    visibility_timeout: int | None = None,
    attributes: Sequence[str] | None = None,
    wait_time_seconds: int | None = None,
    callback: object = None,
    **others: Any,
) -> Any:
    request = functools.partial(proceed, queue, queue_url, number_messages, visibility_timeout, **others)
    begun = _begin_receive(connection, queue_url, visibility_timeout, attributes, wait_time_seconds)
    if begun is None:
        given = {} if attributes is None else {"attributes": attributes}
        return request(wait_time_seconds=wait_time_seconds, callback=callback, **given)
    call, params = begun

    def note_reply(reply: Any) -> Any:
        # After a timeout or a 5xx kombu passes an empty list.
        if isinstance(reply, dict):
            call.answered(reply)
        return reply

    with _requesting(call, connection, params["MessageAttributeNames"]):
        return request(params["AttributeNames"], wait_time_seconds, transform(note_reply, callback))


@guarded
def _begin_receive(
    connection: Any,
    queue_url: str,
    visibility_timeout: int | None,
    attributes: Sequence[str] | None,
    wait_time_seconds: int | None,
) -> tuple[sqs_call.SqsCall, Params] | None:
    if attributes is None:
        attributes = getattr(connection, "message_system_attribute_names", ["ApproximateReceiveCount"])
    params: Params = {
        "QueueUrl": queue_url,
        "AttributeNames": attributes,
        "WaitTimeSeconds": wait_time_seconds,
        "MessageAttributeNames": getattr(connection, "message_attribute_names", []),
    }
    if visibility_timeout:
        params["VisibilityTimeout"] = visibility_timeout
    call = sqs_call.begin("ReceiveMessage", params, connection.sqs_connection.meta.region_name)
    if call is None:
        return None
    call.add_required_attributes(params)
    _describe_tasks(call)
    return call, params


@contextmanager
def _requesting(call: sqs_call.SqsCall, connection: Any, message_attributes: list[str]) -> Iterator[None]:
    """Makes `call` current, and has kombu ask for `message_attributes`.

    kombu takes those names from the connection. Only one thread uses it, so they can be swapped there.
    """
    token, asked = call_context.set(call), getattr(connection, "message_attribute_names", [])
    connection.message_attribute_names = message_attributes
    try:
        yield
    finally:
        connection.message_attribute_names = asked
        call_context.reset(token)


def _make_request(
    connection: Any,
    proceed: Callable[..., Any],
    operation_name: str,
    params: Params,
    queue_url: str,
    verb: str,
    callback: object = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    call = call_context.get() if operation_name == "ReceiveMessage" else None
    if operation_name == "DeleteMessage":
        call = _begin_delete(connection, params, queue_url)
    if call is None:
        return proceed(operation_name, params, queue_url, verb, callback, *args, **kwargs)

    def note_response(response: object) -> object:
        _note_response(call, connection, response)
        return response

    try:
        return proceed(
            operation_name, params, queue_url, verb, transform(note_response, callback), *args, **kwargs
        )
    except BaseException as error:
        call.failed(error)
        raise


@guarded
def _begin_delete(connection: Any, params: Params, queue_url: str) -> sqs_call.SqsCall | None:
    region = connection.sqs_connection.meta.region_name
    return sqs_call.begin("DeleteMessage", params | {"QueueUrl": queue_url}, region)


@guarded
def _note_response(call: AwsCall, connection: Any, response: Any) -> None:
    http = response.response
    # kombu's HTTP client stores the response's headers on the request.
    headers = {name.lower(): value for name, value in (http.request.headers | http.headers).items()}
    call.date_header = headers.get("date")
    if http.code == 200:
        # A receive is recorded once kombu has parsed it.
        if call.kind == "delete":
            call.answered({})
    elif http.buffer is None:
        call.failed(http.error)
    else:
        parser: Any = create_parser(connection.sqs_connection.meta.service_model.protocol)
        reply = parser.parse({"status_code": http.code, "headers": headers, "body": http.body}, None)
        call.failed(ClientError(reply, call.kind))


HOOKS = [
    Patch(Channel, "sqs", _get_client),
    Patch(AsyncSQSConnection, "receive_message", _receive_message),
    Patch(AsyncSQSConnection, "make_request", _make_request),
]

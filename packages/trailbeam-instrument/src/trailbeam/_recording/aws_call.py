"""What the recording of every AWS call shares: its times and ticks, its attempts, and whether AWS acted.

A hook begins a call, makes the request, and then calls `answered` or `failed`. Neither blocks or raises, and
any thread or task may call them.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from botocore import exceptions

from trailbeam._guard import guarded
from trailbeam._model.otel_context import Parent
from trailbeam._model.process import Interval
from trailbeam._model.records import MessageRecord, SpanAttributes
from trailbeam._recording.recorder import Recorder
from trailbeam._recording.work import current_work
from trailbeam._sqs.attributes import Params
from trailbeam._sqs.queues import Queue

# botocore raises these before it sends a request, so AWS cannot have acted.
_UNSENT = (
    exceptions.ParamValidationError,
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)


class AwsCall:
    # Set by a hook that has more to add after the call. It gets the record, and adds it to the buffer itself.
    take_record: Callable[[MessageRecord], None] | None = None
    # The Date header of the latest response. A hook sets it if the response has no ResponseMetadata.
    date_header: str | None = None

    def __init__(
        self,
        recorder: Recorder,
        kind: str,
        operation: str,
        queue: Queue,
        params: Params,
        parent: Parent | None,
    ) -> None:
        self.kind = kind
        self._asked = self._sent = params
        # Attributes for every span of the call, which a hook may add to.
        self.attributes: SpanAttributes = {}
        if kind in ("send", "publish") and (work := current_work()):
            self.attributes["trailbeam.parent_message_id"] = work.message_id
        if recorder.invocation:
            self.attributes["faas.invocation_id"] = recorder.invocation_id()
        self._recorder = recorder
        self._operation = operation
        self._queue = queue
        self._parent = parent
        self._attempts = 0
        self._may_have_acted = False
        self._process = recorder.process()
        self._issued = self._process.tick()
        if kind in ("delete", "change_visibility"):
            self._process.unanswered_calls.add(self._issued)
        self._start_ns = time.time_ns()

    def attempted(self, status: int | None) -> None:
        """Counts one HTTP attempt. `status` is None if it got no response."""
        self._attempts += 1
        if status != 200 and _leaves_doubt(status):
            self._may_have_acted = True

    @guarded
    def answered(self, response: Params) -> None:
        """Records the call, and removes from `response` the attributes that only Trailbeam asked for."""
        try:
            self._record_answer(self._end(response), response)
        except BaseException:
            self._count_as_lost(response)
            raise
        finally:
            self._process.unanswered_calls.discard(self._issued)

    @guarded
    def failed(self, error: BaseException) -> None:
        """Records a call that raised `error`."""
        try:
            # An error from another service, such as STS while credentials are refreshed, has that one's Date.
            is_answer = isinstance(error, exceptions.ClientError) and self._attempts > 0
            interval = self._end(getattr(error, "response", {}) if is_answer else {})
            self._record_failure(interval, *_type_and_refusal(error))
        finally:
            self._process.unanswered_calls.discard(self._issued)

    def _record_answer(self, interval: Interval, response: Params) -> None:
        raise NotImplementedError

    def _record_failure(self, interval: Interval, error_type: str, refused: bool) -> None:
        raise NotImplementedError

    def _count_as_lost(self, response: Params) -> None:
        """Counts the spans of a call whose recording was cut short."""
        raise NotImplementedError

    def _end(self, response: Params) -> Interval:
        end_ns = time.time_ns()
        if (metadata := response.get("ResponseMetadata")) and (headers := metadata.get("HTTPHeaders")):
            self.date_header = headers.get("date")
        if self._attempts > 1:
            self.attributes["trailbeam.attempts"] = self._attempts
        if self._process.replaced:
            return Interval(self._start_ns, end_ns, None, self._recorder.process().tick())
        return Interval(self._start_ns, end_ns, self._issued, self._process.tick())

    def _failure(self, error_type: str | None, refused: bool) -> SpanAttributes:
        result = "error" if refused and not self._may_have_acted else "unknown"
        return {"trailbeam.result": result, "error.type": error_type}

    def _match_batch(
        self, requests: Sequence[Params], response: Params
    ) -> tuple[list[Params], list[SpanAttributes]]:
        """Returns each entry's answer and result, from the `Successful` and `Failed` of SQS or SNS."""
        accepted = {answer.get("Id"): answer for answer in response.get("Successful", ())}
        # An entry that failed with SenderFault false met a fault inside AWS, which may still have acted.
        failures = {
            answer.get("Id"): self._failure(answer.get("Code"), refused=answer.get("SenderFault") is True)
            for answer in response.get("Failed", ())
        }
        names = [request.get("Id") for request in requests]
        results: list[SpanAttributes] = [
            {"trailbeam.result": "ok"}
            if name in accepted
            else {"trailbeam.result": "unknown", **failures.get(name, {})}
            for name in names
        ]
        return [accepted.get(name, {}) for name in names], results

    def _new_record(self, interval: Interval, message_ids: Sequence[str | None]) -> MessageRecord:
        return MessageRecord(
            self.kind,
            self._operation,
            self._queue,
            interval,
            self._parent,
            self.attributes,
            message_ids,
            self.date_header,
        )


def well_formed(entries: Any) -> list[Params]:
    """Returns the entries that can be recorded. A call may have failed because they are malformed."""
    return (
        [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list | tuple) else []
    )


def message_groups(requests: Sequence[Params], answers: Sequence[Params]) -> list[Params | None] | None:
    """Returns the group and sequence number of each message that was sent, or None if none has a group."""
    groups: list[Params | None] | None = None
    for index, request in enumerate(requests):
        if group := request.get("MessageGroupId"):
            groups = groups or [None] * len(requests)
            groups[index] = {"MessageGroupId": group, "SequenceNumber": answers[index].get("SequenceNumber")}
    return groups


def _type_and_refusal(error: BaseException) -> tuple[str, bool]:
    """Returns the error's code or class, and whether it shows that AWS did not act on the last attempt."""
    if not isinstance(error, exceptions.ClientError):
        return type(error).__name__, isinstance(error, _UNSENT)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
    return error.response.get("Error", {}).get("Code") or type(error).__name__, not _leaves_doubt(status)


def _leaves_doubt(status: int | None) -> bool:
    """Whether AWS may have acted on a request that failed: after no response, a timeout or a 5xx."""
    return status is None or status == 408 or status >= 500

"""Everything that the package trailbeam-lambda uses of the SDK. It imports no other module of ours."""

from typing import TYPE_CHECKING

from trailbeam._export.limits import NO_PROGRESS_TIMEOUT_S, SPANS_PER_BATCH
from trailbeam._guard import guarded
from trailbeam._instrument import instrument
from trailbeam._model.process import Interval
from trailbeam._model.records import MessageRecord, Poll, SpanAttributes, tag_attributes
from trailbeam._recording import current
from trailbeam._recording.work import DURABLE_SDK, Work, current_work, error_location, work_context
from trailbeam._settings import NO
from trailbeam._sqs.aws_envelopes import cut_excerpts
from trailbeam._sqs.queues import Queue

if TYPE_CHECKING:
    # For annotations only, so that a disabled SDK does not load the exporter.
    from trailbeam._recording.recorder import Recorder as Recorder

__all__ = [
    "DURABLE_SDK",
    "NO",
    "NO_PROGRESS_TIMEOUT_S",
    "SPANS_PER_BATCH",
    "Interval",
    "MessageRecord",
    "Poll",
    "Queue",
    "SpanAttributes",
    "Work",
    "current",
    "current_work",
    "cut_excerpts",
    "error_location",
    "guarded",
    "instrument",
    "tag_attributes",
    "work_context",
]

"""Collects queue settings from the JSON that the AWS CLI prints."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import typer
from msgspec import to_builtins

from trailbeam_server.timeline.model.step import Queue

from ..aws_answers import SECONDS, mapping_of, queue_of, settings_of
from ..client import Json

ADVICE = (
    "save the output of `aws sqs get-queue-attributes --attribute-names All --output json` "
    "or `aws lambda list-event-source-mappings --output json`"
)
# Without a page size, ListQueues stops here and gives no sign that there are more.
MAX_UNPAGED_QUEUES = 1000


@dataclass
class ImportedSettings:
    """The settings read so far. Attributes without a QueueArn are taken to describe `unnamed`."""

    unnamed: Queue | None = None
    queues: dict[Queue, Json] = field(default_factory=dict)
    other_sources: int = 0  # mappings from Kinesis, Kafka and the like
    _with_attributes: set[Queue] = field(default_factory=set)
    _more_mappings: bool = False  # the last page of mappings names another

    def read(self, label: str, document: object) -> None:
        for entry in self._entries(document):
            try:
                if isinstance(entry, dict) and "FunctionArn" in entry:
                    self._read_mapping(entry)
                elif isinstance(entry, dict) and entry.keys() & {"RedrivePolicy", *SECONDS}:
                    self._read_attributes(entry)
                else:
                    raise ValueError(f"it holds neither a queue's settings nor mappings; {ADVICE}")
            except (ValueError, RecursionError) as error:
                raise typer.TyperException(f"{label}: {error}") from None

    def warnings(self) -> Iterator[str]:
        """Yields a sentence for each listing that was, or may have been, cut short."""
        if self._more_mappings:
            yield (
                "The listing of mappings is truncated, so a queue may have more than were imported. "
                "List them again without --max-items or --no-paginate."
            )
        places = [queue.location for queue in self._with_attributes]
        if MAX_UNPAGED_QUEUES in map(places.count, set(places)):
            yield (
                f"The listing of queues may be truncated: it has exactly {MAX_UNPAGED_QUEUES:,}, which is "
                f"where `aws sqs list-queues` stops unless you pass --page-size {MAX_UNPAGED_QUEUES}."
            )

    def _entries(self, document: object) -> Iterator[object]:
        """Yields each queue's attributes and each mapping, however `--query` or jq has nested them."""
        waiting = [document]
        while waiting:
            match waiting.pop():
                case list(items):
                    waiting += reversed(items)
                case {"EventSourceMappings": inner, **paging}:
                    self._more_mappings = bool(paging.get("NextMarker") or paging.get("NextToken"))
                    waiting.append(inner)
                case {"Attributes": inner}:
                    waiting.append(inner)
                case entry:
                    yield entry

    def _read_attributes(self, attributes: Json) -> None:
        queue = queue_of(attributes["QueueArn"]) if "QueueArn" in attributes else self.unnamed
        if queue is None:
            raise ValueError("no QueueArn says which queue this is; use `--attribute-names All`, or --queue")
        try:
            self.queues.setdefault(queue, {}).update(settings_of(attributes))
        except ValueError as error:
            raise ValueError(f"{error}, for the queue {queue.name}") from None
        self._with_attributes.add(queue)

    def _read_mapping(self, described: Json) -> None:
        if (found := mapping_of(described)) is None:
            self.other_sources += 1
            return
        queue, mapping = found[0], to_builtins(found[1])
        mappings = self.queues.setdefault(queue, {}).setdefault("mappings", [])
        if mapping not in mappings:
            mappings.append(mapping)

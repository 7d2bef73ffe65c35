"""The examples that the demo plays, in the order in which it shows them."""

import sys
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Example:
    script: str
    title: str
    order_id: str  # the tag of the message that the demo shows
    finding: str | None
    interpreter: str = sys.executable
    missing_branch: str | None = None  # an order whose journey the demo shows too

    @property
    def name(self) -> str:
        return Path(self.script).stem

    @property
    def command(self) -> list[str]:
        return [self.interpreter, str(FOLDER / self.script)]


EXAMPLES = [
    Example("healthy.py", "All goes well", "o-1001", None),
    Example("never_received.py", "Nobody receives the message", "o-1071", "never_received"),
    Example("stale_handle.py", "A delete with an old handle", "o-1057", "stale_handle"),
    Example("failed_delete.py", "The delete is denied", "o-1088", "delete_failed"),
    Example("expired_in_prefetch.py", "It expires before its turn", "o-1095", "expired_in_prefetch"),
    Example("heartbeat_stopped.py", "The heartbeat stops", "o-1124", "heartbeat_stopped"),
    Example("killed_worker.py", "A worker is killed", "o-1116", "handler_vanished"),
    Example("blocked_fifo_group.py", "A FIFO group is blocked", "o-1102", "blocked_in_group"),
    Example("lambda_partial_batch.py", "Lambda retries one record", "o-1132", "handler_failed"),
    Example("lambda_failed_batch.py", "One record fails the batch", "o-1141", "failed_with_batch"),
    Example("lambda_misspelt_reply.py", "A misspelt Lambda reply", "o-1150", "invalid_batch_response"),
    Example("run_shop.py", "A query fails in the shop", "o-2042", "handler_failed", missing_branch="o-2037"),
    Example("poison_message.py", "A poison message", "o-1063", "dead_lettered"),
    Example("slow_consumer.py", "A slow consumer", "o-1042", "visibility_timeout_too_short"),
]

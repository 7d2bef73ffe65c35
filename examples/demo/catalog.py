"""The examples that the demo plays."""

import sys
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Example:
    script: str
    order_id: str  # the tag of the message that has the finding
    finding: str | None
    interpreter: str = sys.executable

    @property
    def name(self) -> str:
        return Path(self.script).stem

    @property
    def command(self) -> list[str]:
        return [self.interpreter, str(FOLDER / self.script)]


EXAMPLES = [
    Example("healthy.py", "o-1001", None),
    Example("never_received.py", "o-1071", "never_received"),
    Example("stale_handle.py", "o-1057", "stale_handle"),
    Example("failed_delete.py", "o-1088", "delete_failed"),
    Example("expired_in_prefetch.py", "o-1095", "expired_in_prefetch"),
    Example("heartbeat_stopped.py", "o-1124", "heartbeat_stopped"),
    Example("killed_worker.py", "o-1116", "handler_vanished"),
    Example("blocked_fifo_group.py", "o-1102", "blocked_in_group"),
    Example("lambda_partial_batch.py", "o-1132", "handler_failed"),
    Example("lambda_failed_batch.py", "o-1141", "failed_with_batch"),
    Example("lambda_misspelt_reply.py", "o-1150", "invalid_batch_response"),
    Example("run_shop.py", "o-2042", "handler_failed"),
    Example("poison_message.py", "o-1063", "dead_lettered"),
    Example("slow_consumer.py", "o-1042", "visibility_timeout_too_short"),
]

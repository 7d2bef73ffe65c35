"""Lets an adapter add to the recording of the SQS calls that its library makes through botocore."""

import weakref
from collections.abc import Callable
from typing import Any

from trailbeam._guard import guarded
from trailbeam._integrations.botocore import call_context
from trailbeam._recording.sqs_call import SqsCall


class CallObserver:
    """Passes each recorded call of the clients that it watches to `action`, before the request is sent."""

    def __init__(self, action: Callable[[SqsCall], None]) -> None:
        self._action = guarded(action)
        self._clients: weakref.WeakSet[Any] = weakref.WeakSet()

    @guarded
    def watch(self, client: Any) -> None:
        if client not in self._clients:
            client.meta.events.register("before-parameter-build.sqs", self._notify)
            self._clients.add(client)

    def _notify(self, **_: object) -> None:
        if isinstance(call := call_context.get(), SqsCall):
            self._action(call)

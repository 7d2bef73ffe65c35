"""Turns recording on and off, and keeps it working across forks, Lambda snapshots and the exit."""

import atexit
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

from trailbeam import _sigterm
from trailbeam._guard import forget_warnings, guarded, warn_once
from trailbeam._integrations import registry
from trailbeam._locks import call_locked
from trailbeam._model.process import Process
from trailbeam._recording import current
from trailbeam._settings import Options, SettingError, is_disabled, read_settings

if TYPE_CHECKING:
    from trailbeam._recording.recorder import Recorder

# The last recorder, kept after uninstrument() so that flush() can still say whether all was delivered.
_latest: "Recorder | None" = None
_options: Options = {}
_process = Process()
_switching = threading.RLock()


def instrument(**options: Unpack[Options]) -> None:
    """Starts recording the SQS calls and publishes of every boto3, aiobotocore and kombu client, old and new.

    A further call changes only the settings that it names. A wrong setting is logged, never raised.
    """
    _switch(_turn_on, options)


def uninstrument() -> None:
    """Stops recording, and sends the remaining records as it would at exit."""
    global _options
    _switch(_turn_off)
    _options = {}
    forget_warnings()


def flush(timeout: float = 5.0) -> bool:
    """Waits until the server has every record so far. Returns False if time ran out or any were dropped."""
    return bool(_flush(timeout))


def current_process() -> Process:
    # Servers that fork in C, such as uWSGI, skip Python's fork hooks.
    if _process.pid != os.getpid():
        _start_new_process()
    return _process


@guarded
def _switch(change: Callable[..., None], *args: object) -> None:
    call_locked(_switching, change, *args)


def _turn_on(options: Options) -> None:
    global _latest
    if current.recorder and not options:
        return
    _options.update(options)
    if is_disabled(_options):
        _turn_off()
        return
    try:
        settings = read_settings(_options)
    except SettingError as error:
        warn_once(f"not recording: {error}")
        _turn_off()
        return
    if current.recorder and current.recorder.settings == settings:
        return
    for fault in settings.faults:
        warn_once(fault)
    # Imported here so that a disabled SDK costs nothing. It is not left to the exporter's thread,
    # because a fork in the middle of an import can hang the child.
    from trailbeam._recording.recorder import Recorder

    if current.recorder:
        current_process()
        current.recorder.configure(settings)
    else:
        current.recorder = _latest = Recorder(settings, current_process)
    if settings.flush_on_sigterm:
        _sigterm.install()
    else:
        _sigterm.uninstall()
    registry.install()
    registry.add("multiprocessing.pool", "trailbeam._integrations.multiprocessing")


def _turn_off() -> None:
    previous, current.recorder = current.recorder, None
    if previous:
        registry.uninstall()
        _sigterm.uninstall()
        previous.close()


@guarded
def _flush(timeout: float) -> bool:
    current_process()
    exporter = _latest.exporter if _latest else None
    return exporter.flush(timeout) if exporter else True


def _exit() -> None:
    if current.recorder:
        current.recorder.exit()


def _before_snapshot() -> None:
    if current.recorder:
        current.recorder.finish()


def _start_new_process() -> None:
    global _process, _switching
    _process.replaced = True
    _process, _switching = Process(), threading.RLock()
    if _latest:
        _latest.forget_other_process()


@guarded
def _register_snapshot_hooks() -> None:
    import snapshot_restore_py

    snapshot_restore_py.register_before_snapshot(_before_snapshot)
    snapshot_restore_py.register_after_restore(_start_new_process)


# Registered on import, so that ours run after the program's exit hooks and before its restore hooks.
atexit.register(_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_new_process)
if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
    _register_snapshot_hooks()

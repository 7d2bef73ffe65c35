"""Finds where in the program's own code an exception was raised. It reads names, and never values."""

import functools
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from trailbeam._model.text import storable

MAX_NAME_PART = 120
MAX_EXCEPTIONS = 8

_STANDARD_LIBRARY = os.path.dirname(traceback.__file__)
_LAMBDA_RUNTIME = "/var/runtime/"
# The last five are named because some tools strip the metadata that would mark them in a Lambda bundle.
_NEVER_OWN = {
    *("trailbeam", "trailbeam_lambda", "awslambdaric"),
    *("aws_lambda_powertools", "boto3", "botocore", "requests", "urllib3"),
}


class _Frame(NamedTuple):
    module: str
    file: str
    function: str
    line: int


def find_location(error: BaseException, handler: object) -> str | None:
    """Returns `module:function:line` of the innermost frame in the program's own code, if there is one.

    The package of `handler` is the program's own even if it is installed like a library. Without a
    handler, that holds for the package that caught the exception.
    """
    module = getattr(getattr(handler, "func", handler), "__module__", None)  # `func` unwraps a partial
    if handler is None:
        module = next((frame.module for frame in _frames(error)), None)
    own_package = _package(module) if isinstance(module, str) else None
    for each in _exceptions(error):
        for frame in reversed(list(_frames(each))):
            if _package(frame.module) == own_package or not _is_installed(frame.module, frame.file):
                names = frame.module[-MAX_NAME_PART:], frame.function[-MAX_NAME_PART:]
                return storable(f"{names[0]}:{names[1]}:{frame.line}")
    return None


def _exceptions(error: BaseException) -> list[BaseException]:
    """Returns the exceptions to search: the one that it reports, the exception, and then its causes."""
    found = [error]
    while (reported := _reported_by(found[0])) is not None and len(found) < MAX_EXCEPTIONS:
        found.insert(0, reported)
    while len(found) < MAX_EXCEPTIONS:
        cause = found[-1].__context__ if found[-1].__cause__ is None else found[-1].__cause__
        if cause is None:
            break
        found.append(cause)
    return found


def _reported_by(error: BaseException) -> BaseException | None:
    """Returns a group's first member, or the last attempt's error if a retrying library gave up."""
    if isinstance(error, BaseExceptionGroup):
        return error.exceptions[0]
    return error.__cause__ if type(error).__name__ == "RetryError" else None


def _frames(error: BaseException) -> Iterator[_Frame]:
    """Yields the frames that could be the program's, outermost first."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
        # Frozen modules and generated code, such as a dataclass's __init__, have a name in angle brackets.
        if not isinstance(module, str) or file.startswith(("<", _LAMBDA_RUNTIME)):
            continue
        if module in ("__main__", "__mp_main__"):
            module = getattr(frame.f_globals.get("__spec__"), "name", None) or PurePath(file).stem
        package = _package(module)
        is_standard = package in sys.stdlib_module_names and file.startswith(_STANDARD_LIBRARY)
        if not is_standard and package not in _NEVER_OWN:
            # Before Python 3.12, a comprehension has a frame of its own.
            function = frame.f_code.co_qualname
            for kind in ("listcomp", "dictcomp", "setcomp"):
                function = function.replace(f".<locals>.<{kind}>", "")
            yield _Frame(module, file, function.replace("<locals>.", ""), line or 0)


def _package(module: str) -> str:
    return module.partition(".")[0]


@functools.lru_cache(maxsize=1024)
def _is_installed(module: str, file: str) -> bool:
    path = PurePath(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    depth = module.count(".") + (path.stem == "__init__")
    return depth < len(path.parents) and _package(module) in _installed_in(str(path.parents[depth]))


@functools.lru_cache(maxsize=64)
def _installed_in(folder: str) -> frozenset[str]:
    """Returns the packages that pip put in a folder, as it does beside the handler in a Lambda bundle."""
    packages: set[str] = set()
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".dist-info"):
                with suppress(OSError), open(os.path.join(folder, name, "RECORD"), "rb") as record:
                    tops = {line.partition(b"/")[0].partition(b".")[0] for line in record}
                    packages.update(map(os.fsdecode, tops))
    return frozenset(packages)

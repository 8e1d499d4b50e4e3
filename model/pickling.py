"""Pickles users' policies and handlers for another process, which may be unable to import them."""

import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import cloudpickle

from tailtwin.model.errors import InputError


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """What a fresh process could not import, such as a test's module, goes by value too."""
        module = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None
        if module and not _can_be_imported(module.__name__.partition(".")[0]):
            cloudpickle.register_pickle_by_value(module)
        return super().reducer_override(value)


@cache
def _can_be_imported(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


@contextmanager
def modules_by_value(objects: Iterable[Any]) -> Iterator[None]:
    """Within it, the users' modules that define these classes or instances are sent, and not named."""
    names = {each.__module__ for each in objects} - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names & sys.modules.keys() if not name.startswith("tailtwin.")]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def pickled(value: Any) -> bytes:
    try:
        _Pickler(stream := io.BytesIO()).dump(value)
        return stream.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f'a handler or a policy cannot be sent to another process ({error}); name it as "file.py:name"'
        ) from None

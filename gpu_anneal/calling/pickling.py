"""Pickles a function for a worker, with the contents of the user's own modules.

A pickle refers to a module by its name. A worker would then miss a module that was loaded from a
path, and would not see what the script has assigned to the globals of another.
"""

import io
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from .libraries import installed_package, is_library


def pickled(item: Any) -> bytes:
    """An object as bytes, with the contents of the user's loose modules if those can be pickled."""
    try:
        return _with_modules(item, lambda module: _is_loose(module) or not _can_import(module))
    except Exception:
        # A module may hold a lock or a C library, which an import makes anew.
        return _with_modules(item, lambda module: not _can_import(module))


def _with_modules(item: Any, is_copied: Callable[[ModuleType], bool]) -> bytes:
    """Pickle an object, with the contents of those of the user's modules that are chosen."""
    seen = set(cloudpickle.list_registry_pickle_by_value())

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if (module := _module_of(part)) and module.__name__ not in seen:
                seen.add(module.__name__)
                if _belongs_to_user(module) and is_copied(module):
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            return super().reducer_override(part)

    with ExitStack() as registered, io.BytesIO() as stream:
        Pickler(stream).dump(item)
        return stream.getvalue()


def _module_of(part: Any) -> ModuleType | None:
    """The loaded module that defines a function or a class, or that an object is."""
    if type(part) is ModuleType:
        return sys.modules.get(part.__name__)
    is_defined = type(part) is FunctionType or isinstance(part, type)
    return sys.modules.get(part.__module__) if is_defined else None


def _belongs_to_user(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    is_loaded = sys.modules.get(module.__name__) is module
    return is_loaded and file.endswith(".py") and not (is_library(file) or installed_package(file))


def _is_loose(module: ModuleType) -> bool:
    """Whether a module is a single file, and no part of a package."""
    return not module.__package__


def _can_import(module: ModuleType) -> bool:
    top = module.__name__.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)

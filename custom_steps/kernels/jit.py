"""Compile with Numba through a disk cache that cannot give a wrong result.

Each entry is one file, written atomically and led by its own checksum. An entry that is damaged,
missing or unwritable only costs a compilation. Numba's internals stay here and in `frames`.
"""

import contextlib
import hashlib
import itertools
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from llvmlite import binding
from numba.core import compiler, registry, serialize
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import get_cython_function_address

from custom_steps.interrupts import uninterrupted

ROUTINE_SIGNATURE = numba.float64(numba.types.CPointer(numba.int64), numba.int64, numba.float64)

# Sums may be reordered, to use vector instructions. NaN and infinity keep their meaning.
REORDER = {"reassoc", "contract", "nsz", "arcp"}

MOST_CACHED_BYTES = 2**28  # Some thousands of models.
_SAVES_BETWEEN_PRUNINGS = 100
_saves = itertools.count()

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "_nrt": False}


def cache_folder() -> Path:
    return Path(os.environ.get("CUSTOM_STEPS_CACHE") or platformdirs.user_cache_dir("custom-steps"))


@cache
def kernel_sources() -> list[str]:
    return [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]


@cache
def _toolchain() -> bytes:
    """All that compiled code depends on besides its own source."""
    machine = registry.cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(
        repr((kernel_sources(), machine, numba.__version__, sys.version)).encode()
    ).digest()


def _entry(key: str) -> Path:
    return cache_folder() / hashlib.sha256(_toolchain() + key.encode()).hexdigest()


def _checksum(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()


def _load(key: str) -> Any:
    path = _entry(key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:32], content[32:]
    if checksum != _checksum(path, payload):
        return None
    with contextlib.suppress(OSError):
        path.touch()  # The entries that have gone unused for longest are the first to be pruned.
    if b"NRT_" in payload:
        # The code calls Numba's memory manager, which only a compilation would have set up.
        rtsys.initialize(registry.cpu_target.target_context)
    return pickle.loads(payload)


def _save(key: str, value: Any) -> None:
    path, payload = _entry(key), serialize.dumps(value)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            file.write(_checksum(path, payload) + payload)
            file.close()
            os.replace(file.name, path)
        if next(_saves) % _SAVES_BETWEEN_PRUNINGS == 0:
            _prune()


def _prune() -> None:
    """Keep the entries used most recently. Files that are no entries are not ours to delete."""
    entries = (x for x in os.scandir(cache_folder()) if re.fullmatch("[0-9a-f]{64}", x.name))
    total = 0
    for entry in sorted(entries, key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MOST_CACHED_BYTES:
            os.unlink(entry)


class _KernelCache(NullCache):
    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        saved = _load(f"{self._name}{sig}")
        return saved and compiler.CompileResult._rebuild(target_context, *saved)

    def save_overload(self, sig: Any, cres: Any) -> None:
        _save(f"{self._name}{sig}", cres._reduce())


def _compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = numba.njit(function, no_cfunc_wrapper=True, **(_OPTIONS | options))
    dispatcher._cache = _KernelCache(f"{function.__module__}.{function.__name__}")
    return cast(F, dispatcher)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function for compiled code to call."""
    return _compiled(function, fastmath=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Mark a short kernel whose body belongs inside its callers' loops."""
    return _compiled(function, fastmath={"contract"}, forceinline=True)


def strict[F: Callable[..., Any]](function: F) -> F:
    """Mark a short kernel whose arithmetic must not be merged with that around it."""
    return _compiled(function, fastmath=False, forceinline=True)


def allocating[F: Callable[..., Any]](function: F) -> F:
    """Mark a kernel that calls library code which needs Numba's memory manager."""
    return _compiled(function, fastmath=False, _nrt=True)


def vectorised[F: Callable[..., Any]](function: F) -> F:
    """Mark a kernel whose sums may be reordered."""
    return _compiled(function, fastmath=REORDER)


def from_scipy(name: str, count: int) -> Any:
    """A special function of some reals, linked by name so that cached code can find it again."""
    address = get_cython_function_address("scipy.special.cython_special", name)
    binding.add_symbol(symbol := f"custom_steps_{name}", address)
    return numba.types.ExternalFunction(symbol, numba.float64(*[numba.float64] * count, numba.intc))


_libraries: dict[Any, tuple[int, Any]] = {}


@uninterrupted()
@global_compiler_lock
def address_of(source: str, namespace: dict[str, Any], foreign: tuple[Any, ...] = ()) -> int:
    """Compile the function `routine` in `source`.

    The source may use the `foreign` objects, as `foreign0` and so on. They are not ours, so it may
    then allocate, and it is not kept on disk.
    """
    if (source, foreign) not in _libraries:
        saved = None if foreign else _load(source)
        if saved:
            symbol, code = saved
            library = registry.cpu_target.target_context.codegen().unserialize_library(code)
        else:
            symbol, library = _compile_routine(source, namespace, foreign)
        _libraries[source, foreign] = library.get_pointer_to_function(symbol), library
    return _libraries[source, foreign][0]


def _compile_routine(source: str, namespace: dict[str, Any], foreign: tuple[Any, ...]) -> Any:
    scope = namespace | {f"foreign{i}": value for i, value in enumerate(foreign)}
    exec(source, scope)
    function = scope["routine"]
    # Code from different processes meets in one linker, so its name must tell it apart.
    function.__qualname__ = f"routine_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    options = (
        _OPTIONS | {"fastmath": REORDER} | ({"_nrt": True, "fastmath": False} if foreign else {})
    )
    compiled = numba.cfunc(ROUTINE_SIGNATURE, **options)(function)
    if not foreign:
        _save(source, (compiled.native_name, compiled._library.serialize_using_object_code()))
    return compiled.native_name, compiled._library

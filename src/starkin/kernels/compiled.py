"""How every kernel is compiled: cached on disk, and free of the GIL so that threads use all cores."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache

Compiler = Callable[[Callable[..., Any]], Any]


class _Cache(FunctionCache):
    """Numba's cache, except that one which is damaged or cannot be written only costs the time to compile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # which Numba raises if it finds no folder to write to
        compiled._cache = _Cache(function)  # as its own `enable_caching` does
    return compiled


inline: Compiler = njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


class _FirstRunNotice(event.Listener):
    """Numba fires this event only when its cache has no answer."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith("starkin."):
            self.said = True
            logging.getLogger("starkin").info("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())

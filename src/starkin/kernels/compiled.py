"""How every kernel is compiled: cached on disk, and free of the GIL so that threads use all cores."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

Compiler = Callable[[Callable[..., Any]], Any]

kernel: Compiler = njit(cache=True, nogil=True, error_model="numpy")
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

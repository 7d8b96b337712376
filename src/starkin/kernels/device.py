"""The two steps that can run on either a CPU or a GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.kernels.anchor_scan import scan
from starkin.kernels.lloyd import lloyd

_GPU_BATCH = 64  # chunks
_CPU_BATCH = 8  # at most,
_FEWEST_TASKS = 64  # and fewer if the workers would have under about so many tasks to share


@dataclass(frozen=True)
class Device:
    name: str

    def batch(self, chunks: int) -> int:
        """Chunks to a task: enough to fill a GPU, or to hide a scheduler's overhead."""
        return _GPU_BATCH if self.name == "cuda" else min(chunks // _FEWEST_TASKS + 1, _CPU_BATCH)

    def problem(self) -> str:
        """Why it cannot be used, if it cannot."""
        if self.name != "cuda":
            return ""
        try:
            from numba import cuda

            return "" if cuda.is_available() else "found no NVIDIA GPU with a driver and starkin's extra 'cuda'"
        except (ImportError, AttributeError) as error:
            return f"cannot load its compiler ({error}); install starkin's extra 'cuda'"

    def check(self, problems: list[str]) -> None:
        """Refuse, if any of the processes that would use it has a problem."""
        problem = next(filter(None, problems), "")
        require(not problem, f"--device cuda {problem}. Leave it out to use the CPU.")

    def _gpu(self) -> Any:
        from starkin.kernels import gpu

        return gpu

    def lloyd(
        self, chunks: list[Array], problems: list[tuple[int, Array]], iterations: int
    ) -> list[tuple[Array, Array]]:
        """Chunks are points (2, n) in float32, and a problem is a chunk's index and some centres.

        For each problem: move the centres in place, and give the points' labels and the centres' counts.
        """
        if self.name == "cuda":
            return list(self._gpu().lloyd_many(chunks, problems, iterations))
        labels = [lloyd(*chunks[at].astype(float), centres, iterations) for at, centres in problems]
        return [(own, np.bincount(own, minlength=len(centres))) for own, (_, centres) in zip(labels, problems)]

    def scan(self, *arguments: Array) -> Array:
        return (self._gpu().scan if self.name == "cuda" else scan)(*arguments)


CPU = Device("cpu")

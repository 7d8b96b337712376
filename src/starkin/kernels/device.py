"""The two steps that can run on either a CPU or a GPU."""

from dataclasses import dataclass
from typing import Any

from starkin.kernels.anchor_scan import scan
from starkin.kernels.compiled import Array
from starkin.kernels.lloyd import lloyd


@dataclass(frozen=True)
class Device:
    name: str

    def batch(self, chunks: int) -> int:
        """Chunks to a task: enough to fill a GPU, or to hide a scheduler's overhead."""
        return 64 if self.name == "cuda" else min(chunks // 64 + 1, 8)

    def problem(self) -> str:
        """Why it cannot be used, if it cannot."""
        if self.name != "cuda":
            return ""
        try:
            from numba import cuda

            return "" if cuda.is_available() else "found no NVIDIA GPU with a driver and starkin's extra 'cuda'"
        except (ImportError, AttributeError) as error:
            return f"cannot load its compiler ({error}); install starkin's extra 'cuda'"

    def _gpu(self) -> Any:
        from starkin.kernels import gpu

        return gpu

    def lloyd(self, problems: list[tuple[Array, Array, Array]], iterations: int) -> list[Array]:
        """For each (x, y, centres), with points in float32: move the centres in place, and give the labels."""
        if self.name == "cuda":
            return list(self._gpu().lloyd_many(problems, iterations))
        return [lloyd(x.astype(float), y.astype(float), centres, iterations) for x, y, centres in problems]

    def scan(self, *arguments: Array) -> Array:
        return (self._gpu().scan if self.name == "cuda" else scan)(*arguments)


CPU = Device("cpu")

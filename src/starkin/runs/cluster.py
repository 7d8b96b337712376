"""Map a function over parts of the work on Dask, and keep each result as it comes, so that a run can resume."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from starkin.core.errors import InputError
from starkin.runs.cache import keep, kept
from starkin.runs.record import one_blas_thread
from starkin.runs.threads import count_workers, with_progress

log = logging.getLogger("starkin")
# By default Dask has glibc hand freed memory back at once, so that every temporary array is paged in anew.
_LOCAL = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
    "distributed.worker.profile.enabled": False,
}
# A task may carry the stars of a rich object, which cannot be loaded on the worker as Dask's warning advises.
_ANY_CLUSTER = {"distributed.admin.large-graph-warning-threshold": "2GB"}
_CONNECTING_S = 20  # that a scheduler has to answer


def _work(function: Callable[[Any], Any], index: int, part: Any) -> tuple[int, Any]:
    with one_blas_thread():
        return index, function(part)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes that start in this context stay deaf. So Ctrl-C stops only the caller, which then closes them."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


def _restore_environment(before: dict[str, str]) -> None:
    """Dask would leave its workers' settings in the caller's."""
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


class Cluster(ExitStack):
    """Dask starts when there is first work for it, and never for one worker."""

    def __init__(self, workers: int | None, scheduler: str | None) -> None:
        super().__init__()
        self.workers = count_workers(workers)
        self.scheduler = scheduler
        self._client: Any = None

    def _connect(self) -> Any:
        import dask
        from distributed import Client, LocalCluster

        self.enter_context(dask.config.set(_ANY_CLUSTER))
        if self.scheduler:
            try:
                return self.enter_context(Client(self.scheduler, timeout=_CONNECTING_S, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {self.scheduler}. Check --scheduler.") from error
        self.enter_context(dask.config.set(_LOCAL))
        self.callback(_restore_environment, dict(os.environ))
        with _deaf_to_ctrl_c():
            local = LocalCluster(
                n_workers=self.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0,
                silence_logs=logging.CRITICAL,
            )  # fmt: skip
            return self.enter_context(Client(self.enter_context(local), set_as_default=False))

    def ask_workers(self, question: Callable[[], Any]) -> list[Any]:
        """Each worker's answer. One that joins later is not asked."""
        self._client = self._client or self._connect()
        return list(self._client.run(question).values())

    def _results(self, function: Callable[[Any], Any], jobs: list[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        if not jobs or not (self.scheduler or (self.workers > 1 and len(jobs) > 1)):
            yield from (_work(function, *job) for job in jobs)
            return
        from distributed import as_completed

        self._client = self._client or self._connect()
        futures = as_completed(
            [self._client.submit(_work, function, *job, pure=False) for job in jobs], loop=self._client.loop
        )
        yield from (future.result() for future in futures)

    def map(
        self, function: Callable[[Any], Any], parts: Sequence[Any], places: Sequence[Path] | None, doing: str
    ) -> list[Any]:
        """Each part's result is kept at its place, if it has one, and is then not made again. An InputError that the
        function returns is passed on without being kept."""
        # Each is kept in a list of one, since a result may itself be None.
        results = {index: found[0] for index, place in enumerate(places or ()) if (found := kept(place))}
        jobs = [(index, part) for index, part in enumerate(parts) if index not in results]
        if len(jobs) < len(parts):
            log.info(f"{doing}: {len(parts) - len(jobs):,} of {len(parts):,} were already done.")
        for index, result in with_progress(self._results(function, jobs), len(jobs), doing):
            results[index] = result
            if places and not isinstance(result, InputError):
                keep(places[index], [result])
        return [results[index] for index in range(len(parts))]

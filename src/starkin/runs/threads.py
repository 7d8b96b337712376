"""Map a function over parts of the work on this machine's cores, with progress."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from starkin.core.errors import require

log = logging.getLogger("starkin")
# The pause between reports of progress is the least, and a share of the time so far, up to the most.
_LEAST_PAUSE_S = 2.0
_PAUSE_SHARE = 0.2
_MOST_PAUSE_S = 60.0


def count_workers(workers: int | None) -> int:
    require(workers is None or workers > 0, "--workers must be 1 or more.")
    return workers or os.process_cpu_count() or 1


def workers_each(workers: int | None, jobs: int) -> int:
    """For each of so many jobs that run side by side."""
    return math.ceil(count_workers(workers) / jobs)


def with_progress[Result](results: Iterable[Result], total: int, doing: str) -> Iterator[Result]:
    """Pass results through. Work that takes over two seconds says how far it is, less often as it goes on."""
    start = said = time.monotonic()
    for done, result in enumerate(results, 1):
        now = time.monotonic()
        elapsed = now - start
        pause = min(_LEAST_PAUSE_S + _PAUSE_SHARE * elapsed, _MOST_PAUSE_S)
        if doing and done < total and now - said > pause:
            log.info(f"{doing}: {done:,} of {total:,}, about {elapsed * (total / done - 1):,.0f} s left")
            said = now
        yield result


def stream_threads[Part, Result](
    function: Callable[[Part], Result], parts: Sequence[Part], workers: int | None, doing: str = "", ahead: int = 2
) -> Iterator[Result]:
    """Results in the order of the parts, with at most `ahead` per thread waiting. The kernels release the GIL."""

    def results() -> Iterator[Result]:
        pool = ThreadPoolExecutor(threads)
        waiting = deque[Future[Result]]()
        try:
            for part in parts:
                waiting.append(pool.submit(function, part))
                if len(waiting) > ahead * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    threads = min(count_workers(workers), len(parts))
    return with_progress(results() if threads > 1 else map(function, parts), len(parts), doing)


def map_threads[Part, Result](
    function: Callable[[Part], Result], parts: Sequence[Part], workers: int | None, doing: str = ""
) -> list[Result]:
    """The results in the order of the parts. Progress is reported under the name `doing`, if there is one."""
    return list(stream_threads(function, parts, workers, doing, len(parts)))

"""A sky too large for memory: sorted HEALPix partitions on disk, read in slices."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from starkin.astrometry.sky.index import Sky, joined
from starkin.astrometry.sky.partition import READER, Selection, discard_damaged, list_pieces, partition, read_all
from starkin.core.arrays import Array
from starkin.io.ledger import Ledger
from starkin.io.stars import Stars
from starkin.runs.cache import code_key, kept, key_of
from starkin.runs.cluster import Cluster


@dataclass(frozen=True)
class DiskStars:
    """Slices of partitions laid end to end. Each is mapped only while it is copied, so memory stays small."""

    paths: list[Path]
    starts: Array

    def __getitem__(self, rows: slice) -> Stars:
        first, last, step = rows.indices(int(self.starts[-1]))
        parts = []
        for at in range(np.searchsorted(self.starts, first, "right") - 1, np.searchsorted(self.starts, last)):
            start = first - self.starts[at]
            own = np.load(self.paths[at], "r")[start if start >= 0 else start % step : last - self.starts[at] : step]
            parts.append(np.ascontiguousarray(own))
        return joined(parts)


@lru_cache(maxsize=4)
def _open(folder: Path) -> list[Sky]:
    skies = []
    for tier, starts in enumerate(kept(folder / "whole")[0]):
        stars = DiskStars([folder / f"{at}.{tier}.npy" for at in range(len(starts) - 1)], starts)
        skies.append(
            Sky(stars, *(np.asarray(np.load(folder / f"{name}.{tier}.npy", "r")) for name in ("pixels", "starts")))
        )
    return skies


def _on_store(folder: Path, function: Callable[[list[Sky], Any], Any], part: Any) -> Any:
    return function(_open(folder), part)


@dataclass
class OnDisk:
    """The executor of a large search. Its calls are numbered, and each result is kept under its call's number."""

    folder: Path
    results: Path  # which belong to all of the code, and to the settings
    cluster: Cluster
    inputs: list[dict[str, Any]]
    calls: int = 0

    @classmethod
    def of(
        cls, slot: Path, paths: Sequence[Path], selection: Selection, settings: Any, cluster: Cluster, ledger: Ledger
    ) -> OnDisk:
        """Partition the files in `slot`, unless that was done for these same files. What is out of date is deleted."""
        pieces, errors = list_pieces(paths, ledger)
        folder = slot / f"sky-{key_of(pieces, list(map(str, errors)), code_key(*READER))}"
        for stale in set(slot.glob("sky-*")) - {folder}:
            shutil.rmtree(stale)
        discard_damaged(folder)
        if kept(folder / "whole") is None:
            discard_damaged(slot / "pieces")
            partition(folder, read_all(slot, pieces, errors, selection, cluster), cluster)
        shutil.rmtree(slot / "pieces", ignore_errors=True)
        _, own, digests = kept(folder / "whole")
        ledger.add(own)
        inputs = [
            {"path": str(path), "bytes": path.stat().st_size, "md5": digests.get(file) or None}
            for file, path in enumerate(paths)
        ]
        by_this_code = f"by-{code_key()}-"
        for stale in set(folder.glob("by-*")) - set(folder.glob(f"{by_this_code}*")):
            shutil.rmtree(stale)
        return cls(folder, folder / f"{by_this_code}{key_of(settings)}", cluster, inputs)

    @property
    def skies(self) -> list[Sky]:
        return _open(self.folder)

    def map(
        self, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str, kept: bool = True
    ) -> list[Any]:
        work = partial(_on_store, self.folder, function)
        if not kept:
            return self.cluster.map(work, parts, None, doing)
        self.calls += 1
        return self.cluster.map(work, parts, [self.results / f"{self.calls}.{at}" for at in range(len(parts))], doing)

"""Where downloads and the partitions of large searches are kept."""

import hashlib
import os
import pickle
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from starkin.runs.folder import publishing_file


def cache_folder() -> Path:
    return Path(os.environ.get("STARKIN_CACHE") or user_cache_path("starkin"))


def fetched_catalogues() -> list[Path]:
    return sorted((cache_folder() / "catalogues").glob("[0-9]_*"))


def key_of(*things: Any) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:20]


@cache
def code_key() -> str:
    """Kept work belongs to the code that made it."""
    return key_of([path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def keep(path: Path, thing: Any) -> None:
    with publishing_file(path, True) as scratch, scratch.open("wb") as file:
        pickle.dump(thing, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        os.fsync(file.fileno())


def kept(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)

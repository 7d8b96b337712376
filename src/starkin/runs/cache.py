"""Where downloads and the partitions of large searches are kept."""

import hashlib
import logging
import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from starkin.runs.folder import publishing_file

log = logging.getLogger("starkin")
_PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    return Path(os.environ.get("STARKIN_CACHE") or user_cache_path("starkin"))


def fetched_catalogues() -> list[Path]:
    return sorted((cache_folder() / "catalogues").glob("[0-9]_*"))


def key_of(*things: Any) -> str:
    return hashlib.sha256(repr(things).encode()).hexdigest()[:20]


@cache
def code_key(*patterns: str) -> str:
    """Kept work belongs to the code that made it: these files of the package, or else all."""
    paths = sorted(path for pattern in patterns or ["**/*.py"] for path in _PACKAGE.glob(pattern))
    return key_of([path.read_bytes() for path in paths])


def keep(path: Path, thing: Any) -> None:
    with publishing_file(path, True) as scratch, scratch.open("wb") as file:
        pickle.dump(thing, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
        os.fsync(file.fileno())


def kept(path: Path) -> Any:
    """What was kept there; or None if nothing was, or if it is damaged and so must be made again."""
    try:
        with path.open("rb") as file:
            return pickle.load(file)
    except FileNotFoundError:
        return None
    except Exception:  # a damaged pickle can raise anything
        log.info(f"{path} is damaged, and will be made again.")
        return None


def remembered(path: Path, make: Callable[[], Any]) -> Any:
    """What `make` gives, which is kept at this path and is not made twice."""
    if (thing := kept(path)) is None:
        keep(path, thing := make())
    return thing

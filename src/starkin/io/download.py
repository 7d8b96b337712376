"""Requests that are tried again, and downloads that resume."""

import hashlib
import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests

from starkin.core.errors import InputError

log = logging.getLogger("starkin")

PAUSES = (2.0, 8.0, 30.0, 120.0)  # seconds between tries
TIMEOUT = 120  # seconds of silence
_LONGEST_PAUSE = 600  # seconds, however long a server asks for
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)  # any other status of 400 to 499 is final
_BLOCK_BYTES = 1 << 16  # at most this much is lost when a reply breaks


class Refused(OSError):
    """The service has said no, and would again."""

    def __init__(self, message: str, response: requests.Response | None = None) -> None:
        super().__init__(message)
        self.response = response


class Spoiled(Exception):
    """A reply came to its end, and is not what was asked for."""


def patiently[Result](attempt: Callable[[], Result], what: str, progress: Callable[[], int] = lambda: 0) -> Result:
    """Try again after longer and longer pauses. They start afresh whenever `progress` reaches a new height."""
    failures = 0
    furthest = progress()
    while True:
        try:
            return attempt()
        except (requests.RequestException, Spoiled) as error:
            response = getattr(error, "response", None)
            status = 0 if response is None else response.status_code
            cause = f"{what} could not be fetched: {str(error)[:300]}"
            if HTTPStatus.BAD_REQUEST <= status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TRY_AGAIN:
                raise Refused(cause, response) from error
            if progress() > furthest:
                failures = 0
                furthest = progress()
            if failures == len(PAUSES):
                raise OSError(f"{cause}. Try again later; what came is kept.") from error
            asked = "" if response is None else response.headers.get("Retry-After", "")
            pause = max(PAUSES[failures], min(int(asked), _LONGEST_PAUSE) if asked.isdigit() else 0)
            log.info(f"{what}: no good answer. Trying again in {pause:g} s.")
            time.sleep(pause)
            failures += 1


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _continue(url: str, partial: Path, version: Path) -> None:
    """Add the rest of a file. `version` keeps the server's name for its contents, so that two are never spliced."""
    headers = {"Accept-Encoding": "identity"}  # since a range counts the bytes as they are sent
    start = _size(partial) if version.exists() else 0
    if start:
        headers |= {"Range": f"bytes={start}-"} | ({"If-Range": known} if (known := version.read_text()) else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        is_the_rest = response.status_code == HTTPStatus.PARTIAL_CONTENT
        is_misplaced = is_the_rest and not response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if is_misplaced or response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise Spoiled("it could not be resumed")
        response.raise_for_status()
        with partial.open("ab" if is_the_rest else "wb") as file:
            tag = response.headers.get("ETag", "W/")  # a weak one may not be used for a range
            version.write_text(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)
            file.writelines(response.iter_content(_BLOCK_BYTES))


def _has_md5(path: Path, md5: str | None) -> bool:
    with path.open("rb") as file:
        return not md5 or hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() == md5


def download(url: str, path: Path, md5: str | None = None, check: Callable[[Path], Any] = bool, what: str = "") -> Path:
    """Skips a file that is there already, and resumes a partial one. One that fails `check` is not kept."""
    if path.is_file() and _has_md5(path, md5):
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, version = (path.with_name(f".{path.name}.{kind}") for kind in ("part", "version"))

    def attempt() -> None:
        try:
            _continue(url, partial, version)
            if not _has_md5(partial, md5):
                raise Spoiled("its checksum is wrong")
            check(partial)
        except (Spoiled, InputError) as error:
            partial.unlink(missing_ok=True)
            version.unlink(missing_ok=True)
            raise Spoiled(str(error).replace(str(partial), "the reply")) from error

    log.info(f"Fetching {what or path.name}.")
    patiently(attempt, what or path.name, lambda: _size(partial))
    partial.replace(path)
    version.unlink()
    return path

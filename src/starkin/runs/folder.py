"""Output that appears whole or not at all, and never costs the user a file."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from starkin.core.errors import InputError, require

RECORD = "run.json"
WORK = ".starkin"  # the lock and unfinished work, inside the output folder


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        record["command"], record["files"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a finished run of starkin: it has no readable {RECORD}.") from error
    return dict(record)


def _check_parents(folder: Path) -> None:
    """Refuse a folder that could not be made, or written to."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    require(nearest.is_dir(), f"{nearest} is a file, not a folder. Choose another -o.")
    try:
        with tempfile.TemporaryDirectory(dir=nearest, prefix=WORK) as trial:
            Path(trial, folder.absolute().relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another -o.") from error


def _check_unread(replaced: Path, reads: Iterable[Path]) -> None:
    """Refuse to replace a file that is read, under any of its names or as part of its folder."""
    for source in reads:
        if os.path.exists(source) and replaced.exists():  # unlike Path, os.path takes any text
            is_read = source.samefile(replaced) or source.samefile(replaced.parent)
            require(not is_read, f"{replaced} is read by this command, so it cannot be replaced. Choose another -o.")


def check_folder(folder: Path, command: str, overwrite: bool, reads: Sequence[Path] = ()) -> list[str]:
    """Refuse a folder in use. Returns the names of the earlier results that --overwrite will replace.

    Those must come from the same `command`, and none may be among the files and folders that it `reads`.
    """
    _check_parents(folder)
    names = {path.name for path in folder.iterdir()} - {WORK} if folder.exists() else set()
    earlier = []
    if RECORD in names:
        record = read_record(folder)
        require(
            record["command"] == command,
            f"{folder} holds the results of {record['command']}, which {command} never replaces. Choose another -o.",
        )
        earlier = sorted(names & {RECORD, *record["files"]})
    for name in earlier:
        _check_unread(folder / name, reads)
    require(overwrite or not names, f"{folder} is in use: it is not empty. Choose another -o, or add --overwrite.")
    return earlier


@contextmanager
def locked(folder: Path, option: str = "-o") -> Iterator[Path]:
    """Hold the folder against other runs, and give its work area. `option` is the one that chooses the folder."""
    work = folder / WORK
    try:
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work.resolve() / "lock", is_singleton=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"{folder} is in use by another run. Wait for it, or choose another {option}.") from error
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Choose another {option}.") from error
    try:
        yield work
    finally:
        lock.release()
        if not lock.is_locked and {path.name for path in work.iterdir()} <= {"lock"}:
            shutil.rmtree(work, ignore_errors=True)
            if not any(folder.iterdir()) and folder.resolve() != Path.cwd():
                folder.rmdir()


@contextmanager
def publishing(folder: Path, record: dict[str, Any], overwrite: bool, reads: Sequence[Path] = ()) -> Iterator[Path]:
    """Give a scratch folder to fill; then swap its files for the earlier results.

    run.json leaves first and arrives last, so a folder that has one is whole. Other files in the folder stay.
    """
    check_folder(folder, record["command"], overwrite, reads)
    with locked(folder) as work, tempfile.TemporaryDirectory(dir=work) as scratch:
        new = Path(scratch, "new")
        old = Path(scratch, "earlier")
        new.mkdir()
        old.mkdir()
        yield new
        earlier = check_folder(folder, record["command"], overwrite, reads)
        names = sorted(path.name for path in new.iterdir())
        for name in set(names) - set(earlier):
            require(not (folder / name).exists(), f"{folder / name} is not from an earlier run. Move it away first.")
        (new / RECORD).write_text(json.dumps({**record, "files": names}, indent=1) + "\n", encoding="utf-8")
        moves = [(folder / name, old / name) for name in sorted(earlier, key=lambda name: name != RECORD)]
        moves += [(new / name, folder / name) for name in [*names, RECORD]]
        done = []
        try:
            for source, target in moves:
                source.replace(target)
                done.append((source, target))
        except BaseException:
            for source, target in reversed(done):
                target.replace(source)
            raise


def check_file(path: Path, overwrite: bool, reads: Sequence[Path] = ()) -> None:
    """Refuse a file that is in use, is read by the command, or belongs to the results of a run."""
    require(not path.is_dir(), f"{path} is a folder. Give -o a file name, such as mock.parquet.")
    _check_parents(path.absolute().parent)
    _check_unread(path, reads)
    if path.exists() and (path.parent / RECORD).exists():
        record = read_record(path.parent)
        require(
            path.name not in (RECORD, *record["files"]),
            f"{path} is one of the results of {record['command']}. Choose another -o.",
        )
    require(overwrite or not path.exists(), f"{path} exists. Choose another -o, or add --overwrite.")


@contextmanager
def publishing_file(path: Path, overwrite: bool, reads: Sequence[Path] = ()) -> Iterator[Path]:
    """Give a scratch path to write, which then replaces `path` in one step."""
    check_file(path, overwrite, reads)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=WORK) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)

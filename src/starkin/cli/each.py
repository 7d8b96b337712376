"""`search --each`: many inputs in one command, each searched alone and written to a folder of its own."""

import logging
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import starkin
from starkin.cli.options import keywords
from starkin.core.errors import InputError, require
from starkin.io.read import files_in, is_folder
from starkin.io.write import check_format
from starkin.runs.folder import check_folder
from starkin.runs.record import paths_read
from starkin.runs.threads import count_workers, workers_each


def _run_name(file: Path) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def _search_one(given: dict[str, Any], writing: dict[str, Any], file: Path, folder: Path) -> tuple[bool, str]:
    """Whether it was searched, and the outcome or the cause."""
    logging.getLogger("starkin").setLevel(logging.WARNING)  # each run's notes are in its record and its report
    try:
        found = starkin.search(file, **given)
        found.write(folder, **writing)
    except InputError as error:
        return False, str(error)
    return True, found.summary()


def search_each(options: dict[str, Any]) -> None:
    """An input that cannot be searched does not stop the others."""
    given = keywords(options)
    sources = given.pop("inputs")
    files = [file for source in sources for file in (files_in(source) if is_folder(source) else [source])]
    name, count = Counter(_run_name(file).lower() for file in files).most_common(1)[0]
    require(count == 1, f"{count} inputs are called {name}, and --each names each run's folder after its input.")
    check_format(options["format"])
    folders = [options["output"] / _run_name(file) for file in files]
    reads = paths_read(given)
    for file, folder in zip(files, folders):
        check_folder(folder, "search", options["overwrite"], [file, *reads])

    processes = min(count_workers(options["workers"]), len(files))
    given["workers"] = workers_each(options["workers"], processes)
    writing = {"format": options["format"], "overwrite": options["overwrite"], "report": not options["no_report"]}
    failures = 0
    with ProcessPoolExecutor(processes) as pool:
        outcomes = pool.map(partial(_search_one, given, writing), files, folders, buffersize=2 * processes)
        for folder, (was_searched, outcome) in zip(folders, outcomes):
            print(f"{folder.name}: {outcome}", flush=True)
            failures += not was_searched
    require(not failures, f"{failures:,} of {len(files):,} inputs could not be searched. The others' runs are whole.")

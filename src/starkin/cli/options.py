"""Options that mean the same in every command, and the steps that every command takes."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import starkin
from starkin.core.errors import InputError, require

log = logging.getLogger("starkin")

Output = Annotated[Path, Option("--output", "-o", help="The folder for the results.", show_default=False)]
MaybeOutput = Annotated[Path | None, Option("--output", "-o", help="A folder for the tables and the report.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results, once the new ones are whole.")]
Seed = Annotated[int, Option(help="For the random numbers.")]
Work = Annotated[Path | None, Option(help="Where to keep partitions.", show_default="the cache")]
Workers = Annotated[int | None, Option(help="Cores to use.", show_default="all")]
Format = Annotated[
    str, Option(help="Of the tables: parquet, fits, ecsv, csv, votable; or for a journal, mrt or latex.")
]
Column = Annotated[list[str] | None, Option(metavar="OURS=THEIRS", help="Name a column that is not recognised.")]
Where = Annotated[str | None, Option(help='Keep only these rows, as in "ruwe < 1.4 and parallax > 1".')]
Fdr = Annotated[float, Option(help="The false discovery rate at which the list is cut.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip report.html.")]
Quiet = Annotated[bool, Option("--quiet", help="No progress or notes.")]
Known = Annotated[
    list[Path] | None, Option(help="A catalogue of known objects. Repeatable.", show_default="those fetched")
]
Region = Annotated[str | None, Option(help="Limit the sky: RA,DEC,RADIUS or RA1,RA2,DEC1,DEC2 or a polygon's corners.")]
Release = Annotated[
    str | None,
    Option(help="Of Gaia: dr2, dr3, dr4, or corrected if it already is.", show_default="the file's"),
]
Elements = Annotated[str | None, Option(help="The elements to fit, as in mg,si,fe.", show_default="all")]
Calibrators = Annotated[Path | None, Option(help="Members of known clusters, to measure errors on.")]
Kinematics = Annotated[bool, Option("--kinematics", help="Use orbits as well as chemistry.")]
AllStars = Annotated[bool, Option("--all-stars", help="Keep every evolutionary phase and signal-to-noise.")]


def numbers(text: str | None, option: str, kind: Callable[[str], Any] = float) -> list[Any] | None:
    try:
        return None if text is None else [kind(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} must be numbers joined by commas, not {text!r}.") from None


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options as its function's keywords. Those left unset keep the function's defaults."""
    log.setLevel(logging.WARNING if options.get("quiet") else logging.INFO)
    given = {name: value for name, value in options.items() if value is not None}
    if "column" in given:
        require(all("=" in pair for pair in given["column"]), "--column must be OURS=THEIRS, as in pmra=pm_alpha.")
        given["column"] = dict(pair.split("=", 1) for pair in given["column"])
    return {
        name: value
        for name, value in given.items()
        if name not in ("output", "overwrite", "format", "no_report", "quiet", "each")
    }


def run(name: str, options: dict[str, Any], **more: Any) -> Any:
    """Check the output first, call the function of this name, write its result, and print it."""
    from starkin.io.write import check_format
    from starkin.runs.folder import check_folder
    from starkin.runs.record import paths_read

    output = options["output"]
    given = keywords(options)
    check_format(options["format"])
    if output:
        check_folder(output, name, options["overwrite"], paths_read(given))
    result = getattr(starkin, name)(**given, **more)
    for note in result.record.ledger.notes if hasattr(result, "record") else []:
        log.info(note)
    if output:
        result.write(output, format=options["format"], overwrite=options["overwrite"], report=not options["no_report"])
        log.info(f"Wrote {output}.")
    print(result)
    return result

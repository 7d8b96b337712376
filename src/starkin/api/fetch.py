"""Download a region of Gaia, a survey's table, or the catalogues of known objects."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from astropy.table import Table

from starkin.astrometry.target import resolve
from starkin.core.errors import InputError, require
from starkin.io import download as web
from starkin.io.bulk import BULK_NAME, SUMS, may_hold, read_sums
from starkin.io.catalogues import read_catalogues
from starkin.io.region import Region
from starkin.io.write import format_of, write_table
from starkin.runs.cache import cache_folder, fetched_catalogues, key_of, remembered
from starkin.runs.folder import check_file, publishing_file
from starkin.runs.threads import with_progress

_SHAPES = {"cone": (3,), "box": (4,), "polygon": range(6, 1000, 2)}


def _centre(name: str) -> list[float]:
    try:
        return list(resolve(name, read_catalogues(fetched_catalogues())).values())[:2]
    except InputError:
        from astropy.coordinates import SkyCoord, name_resolve

        try:
            place = SkyCoord.from_name(name)
        except name_resolve.NameResolveError as error:
            raise InputError(f"Sesame could not place {name!r}. Give RA,DEC in degrees.") from error
        return [float(place.ra.deg), float(place.dec.deg)]


def _gaia(region: Region, output: Path, overwrite: bool, url: str) -> None:
    """A note in the cache says which region a file holds, so that the same fetch is not made twice."""
    format, folder = format_of(output, None), cache_folder() / "queries" / key_of(url, region)

    def note() -> Path:
        return folder.with_name(key_of(url, region, output.absolute(), output.stat().st_mtime_ns))

    def remember(query: str, ask: Callable[[], Table]) -> Table:
        return remembered(folder / key_of(query), ask)

    if output.is_file() and note().exists() and not overwrite:
        return
    check_file(output, overwrite)
    table = web.query_gaia(url, region.adql(), remember)
    with publishing_file(output, overwrite) as path:
        write_table(table, path, format)
    note().touch()
    shutil.rmtree(folder)


def _bulk(region: Region | None, folder: Path, url: str) -> list[Path]:
    sums = read_sums(
        web.download(
            f"{url}/{SUMS}",
            folder,
            SUMS,
            check=lambda path: require(read_sums(Path(path).read_text(errors="replace")), "it lists no files"),
        ).read_text()
    )
    names = [name for name in sums if BULK_NAME.fullmatch(name) and may_hold(name, region)]
    return [
        web.download(f"{url}/{name}", folder, name, sums[name]) for name in with_progress(names, len(names), "Files")
    ]


def fetch(
    what: str,
    place: str | Sequence[float] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    radius: float = 0.5,
    url: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Download what is not there already, and return the files.

    "cone" (`place` is a name or RA,DEC, with `radius` in degrees), "box" (RA1,RA2,DEC1,DEC2) and "polygon" (RA,DEC of
    each corner) write Gaia DR3 to the file `output`. "bulk" (all of Gaia, or the files that cover the region `place`),
    "apogee" and "galah" go to the folder `output`. "catalogues" go to the cache, where they name objects from then on.
    `url` is a mirror: a TAP service, or a folder that holds the files.
    """
    kinds = [*_SHAPES, "bulk", *web.SURVEYS, "catalogues"]
    require(what in kinds, f"There is no {what!r} to fetch. Choose one of {', '.join(kinds)}.")
    url = url and url.rstrip("/")
    if what == "catalogues":
        folder = Path(output or cache_folder() / "catalogues").expanduser()
        links = {name: f"{url}/{name}" if url else link for name, link in web.CATALOGUES.items()}
        return [
            web.download(link, folder, name, check=lambda path: read_catalogues([path])) for name, link in links.items()
        ]
    require(output, f"fetch {what} needs -o: a {'file' if what in _SHAPES else 'folder'}.")
    path = Path(output or "").expanduser()
    if what in _SHAPES:
        require(place is not None, f"fetch {what} needs a place. See starkin fetch --help.")
        text = place if isinstance(place, str) else ",".join(map(str, place or ()))
        region = Region.of([*_centre(text), radius] if what == "cone" else text)
        require(len(region.numbers) in _SHAPES[what], f"{text!r} is not a {what}. See starkin fetch --help.")
        _gaia(region, path, overwrite, url or web.GAIA_TAP)
        return [path]
    require(not path.is_file(), f"{path} is a file, and fetch {what} needs a folder as -o.")
    if what == "bulk":
        return _bulk(None if place is None else Region.of(place), path, url or web.GAIA_BULK)
    name = web.SURVEYS[what].rpartition("/")[2]
    return [web.download(f"{url}/{name}" if url else web.SURVEYS[what], path, name, check=_is_fits)]


def _is_fits(path: str) -> None:
    with open(path, "rb") as file:
        require(file.read(6) == b"SIMPLE", "the answer is not a FITS file")

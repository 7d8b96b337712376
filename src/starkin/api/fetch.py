"""Download a region of Gaia, a survey's table, or the catalogues of known objects."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from astropy.table import Table

from starkin.core.errors import InputError, refuse_unused, require
from starkin.io import archive, tap
from starkin.io.bulk import BULK_NAME, SUMS, may_hold, read_sums
from starkin.io.catalogues import read_catalogues
from starkin.io.download import download
from starkin.io.region import Region
from starkin.io.releases import DEFAULT, release_named
from starkin.io.surveys import SURVEYS
from starkin.io.surveys.declaration import Release
from starkin.io.targets import resolve
from starkin.io.write import format_of, write_table
from starkin.runs.cache import cache_folder, fetched_catalogues, key_of
from starkin.runs.folder import check_file, publishing_file
from starkin.runs.threads import with_progress

_SHAPES = {"cone": (3,), "box": (4,), "polygon": range(6, 1000, 2)}
_SURVEY_FILES = {survey.fetch_as: survey.file_url for survey in SURVEYS if survey.file_url}
_VIZIER = "https://vizier.cds.unistra.fr/viz-bin/votable?-out.all&-out.max=unlimited&-source="
# Numbered in the order in which they give names.
CATALOGUES = {
    "1_lvdb_dwarfs.csv": "https://raw.githubusercontent.com/apace7/local_volume_database/main/data/dwarf_mw.csv",
    "2_vasiliev_baumgardt_2021.vot": _VIZIER + "J/MNRAS/505/5978/tablea1",
    "3_hunt_reffert_2024.vot": _VIZIER + "J/A%2BA/686/A42/clusters",
}


def _centre(name: str) -> list[float]:
    try:
        return list(resolve(name, read_catalogues(fetched_catalogues()))[1:3])
    except InputError:
        from astropy.coordinates import SkyCoord, name_resolve

        try:
            place = SkyCoord.from_name(name)
        except name_resolve.NameResolveError as error:
            raise InputError(f"Sesame could not place {name!r}. Give RA,DEC in degrees.") from error
        return [float(place.ra.deg), float(place.dec.deg)]


def _gaia(region: Region, release: Release, output: Path, overwrite: bool, url: str) -> None:
    """A note in the cache says which region a file holds, so that the same fetch is not made twice."""
    format = format_of(output, None)
    folder = cache_folder() / "queries" / key_of(url, region, release.key)

    def note() -> Path:
        return folder.with_name(key_of(folder.name, output.absolute(), output.stat().st_mtime_ns))

    def ask(query: str) -> Table:
        return tap.ask(url, query, archive.ROW_LIMIT, folder / key_of(query))

    if output.is_file() and note().exists() and not overwrite:
        return
    check_file(output, overwrite)
    table = archive.query_gaia(ask, release, region)
    with publishing_file(output, overwrite) as path:
        write_table(table, path, format)
    note().touch()
    shutil.rmtree(folder)


def _listed_in(sums: Path) -> dict[str, str]:
    listed = read_sums(sums.read_text(errors="replace"))
    require(listed, "it lists no files")
    return listed


def _bulk(region: Region | None, folder: Path, url: str) -> list[Path]:
    sums = _listed_in(download(f"{url}/{SUMS}", folder / SUMS, check=_listed_in))
    names = [name for name in sums if BULK_NAME.fullmatch(name) and may_hold(name, region)]
    return [download(f"{url}/{name}", folder / name, sums[name]) for name in with_progress(names, len(names), "Files")]


def fetch(
    what: str,
    place: str | Sequence[float] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    radius: float = 0.5,
    url: str | None = None,
    release: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Download what is not there already, and return the files.

    "cone" (`place` is a name or RA,DEC, with `radius` in degrees), "box" (RA1,RA2,DEC1,DEC2) and "polygon" (RA,DEC of
    each corner) write Gaia to the file `output`. "bulk" (all of Gaia, or the files that cover the region `place`),
    "apogee" and "galah" go to the folder `output`. "catalogues" go to the cache, where they name objects from then on.
    `url` is a mirror: a TAP service, or a folder that holds the files.
    `release` is "dr2", "dr3" (the default) or "dr4".
    """
    kinds = [*_SHAPES, "bulk", *_SURVEY_FILES, "catalogues"]
    require(what in kinds, f"There is no {what!r} to fetch. Choose one of {', '.join(kinds)}.")
    url = url and url.rstrip("/")
    if what not in (*_SHAPES, "bulk"):
        refuse_unused("a region of Gaia", release=release)
    rules = release_named(release) if release else DEFAULT
    require(rules.table, f"The archive has no release {release!r}. Choose dr2, dr3 or dr4.")
    if what == "catalogues":
        folder = Path(output or cache_folder() / "catalogues").expanduser()
        links = {name: f"{url}/{name}" if url else link for name, link in CATALOGUES.items()}
        return [
            download(link, folder / name, check=lambda path: read_catalogues([path])) for name, link in links.items()
        ]
    require(output, f"fetch {what} needs -o: a {'file' if what in _SHAPES else 'folder'}.")
    path = Path(output or "").expanduser()
    if what in _SHAPES:
        require(place is not None, f"fetch {what} needs a place. See starkin fetch --help.")
        text = place if isinstance(place, str) else ",".join(map(str, place or ()))
        region = Region.of([*_centre(text), radius] if what == "cone" else text)
        require(len(region.numbers) in _SHAPES[what], f"{text!r} is not a {what}. See starkin fetch --help.")
        _gaia(region, rules, path, overwrite, url or archive.GAIA_TAP)
        return [path]
    require(not path.is_file(), f"{path} is a file, and fetch {what} needs a folder as -o.")
    if what == "bulk":
        require(rules.bulk_url, f"The bulk files of {rules.title} cannot be fetched. Fetch a region, or use dr3.")
        return _bulk(None if place is None else Region.of(place), path, url or rules.bulk_url)
    name = _SURVEY_FILES[what].rpartition("/")[2]
    return [download(f"{url}/{name}" if url else _SURVEY_FILES[what], path / name, check=_is_fits)]


def _is_fits(path: Path) -> None:
    with path.open("rb") as file:
        require(file.read(6) == b"SIMPLE", "the answer is not a FITS file")

"""Which release of Gaia a table is from."""

import re
from collections.abc import Iterator

import numpy as np

from starkin.core.errors import require
from starkin.io.columns import Columns
from starkin.io.read import HEADER
from starkin.io.surveys import RELEASES
from starkin.io.surveys.declaration import Release

DEFAULT = RELEASES["dr3"]
_SAMPLE = 1000  # rows
# A motion's error over the parallax's falls with the length of the mission. Over a field its median is from 0.75 to
# 1.26 in DR3, and from 1.1 to 2.1 in DR2.
_DR2_ERROR_RATIOS = (1.35, 2.5)
_FEWEST_FOR_RATIO = 20  # stars


def release_named(key: str) -> Release:
    known = key.lower().replace("edr3", "dr3")
    require(known in RELEASES, f"There is no release {key!r}. Choose one of {', '.join(sorted(RELEASES))}.")
    return RELEASES[known]


def _named_in(text: str) -> list[Release]:
    return [release for release in RELEASES.values() if release.words and re.search(release.words, text, re.I)]


def _signs(columns: Columns) -> Iterator[tuple[str, list[Release]]]:
    """Each kind of sign, the surest first, with the releases that it points to."""
    sample = columns.every(len(columns) // _SAMPLE + 1)
    epochs = sample.numbers("ref_epoch")
    yield "its epoch", [release for release in RELEASES.values() if (epochs == release.epoch).any()]
    yield "its designations", _named_in(" ".join(sample.text("designation")))
    marked = [release for release in RELEASES.values() if columns.count(release.marks)]
    # DR4 keeps DR3's columns, and any release may have been corrected.
    yield "its columns", [release for release in marked if release is not DEFAULT and release.table]
    yield "its columns", [release for release in marked if release is DEFAULT]
    yield "its header", _named_in(columns.table.meta.get(HEADER, ""))
    yield "its columns", marked

    ratios = np.sqrt(np.abs(sample.numbers("pmra_error") * sample.numbers("pmdec_error")))
    ratios /= sample.numbers("parallax_error", valid=(1e-9, np.inf))
    ratios = ratios[np.isfinite(ratios)]
    if len(ratios) >= _FEWEST_FOR_RATIO and _DR2_ERROR_RATIOS[0] < np.median(ratios) < _DR2_ERROR_RATIOS[1]:
        yield "the size of its errors in motion against those in parallax", [RELEASES["dr2"]]


def shows_release(columns: Columns) -> bool:
    return any(len(releases) == 1 for _, releases in _signs(columns))


def release_of(columns: Columns, asked: str | None) -> tuple[Release, str]:
    """The release, and a note that says how it was chosen."""
    if asked:
        release = release_named(asked)
        return release, f"The input was read as {release.title}, as --release asked."
    for sign, releases in _signs(columns):
        if len(releases) == 1:
            return releases[0], f"The input was read as {releases[0].title}, by {sign}."
    return DEFAULT, (
        f"The input does not name its release, so it was read as {DEFAULT.title}. If that is wrong, or if its "
        "parallaxes are already corrected, give --release."
    )

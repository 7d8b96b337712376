"""The result of a search."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, about, plural, shown, with_names
from starkin.core.errors import require
from starkin.io.columns import Columns
from starkin.io.stars import Stars
from starkin.report.objects import objects_page
from starkin.report.page import Page
from starkin.report.sky_sample import sample_of_tables

_JOURNAL = (
    "object_id target known_name nature ra dec pmra pmdec parallax n_members significance distance_pc log_age "
    "extinction_v mass_msun"
).split()


@dataclass(repr=False, eq=False)
class Found(Result):
    """The tables of a search. docs/columns.md defines their columns."""

    objects: Table
    members: Table
    comoving: Table
    tails: Table
    tracks: Table
    gaps: Table
    isochrones: Table
    profiles: Table
    seeds: Table
    matches: Table
    chunks: Table
    # A run that was loaded has none of these.
    _inputs: Sequence[Columns] = ()
    _sky: Any = None
    _seed_stars: Stars | None = None

    def _plotted_without_input(self) -> Table:
        return sample_of_tables(self.members, self.comoving, self.record.settings["column"])

    def _outcome(self) -> str:
        settings = self.record.settings
        objects = self.objects
        if settings["target"]:
            return self._of_targets()
        if not len(objects):
            return f"No object among {len(self._sky):,} stars, at a false discovery rate of {settings['fdr']}."
        new = objects[objects["known_name"] == ""]
        text = f"{plural(len(objects), 'object')} among {len(self._sky):,} stars"
        fields = new["field_id"] if "field_id" in new.colnames else np.zeros(len(new))
        by_field = [np.fmax.reduce(new["expected_false"][fields == one], initial=0) for one in np.unique(fields)]
        if np.isnan(objects["expected_false"]).all():
            return f"{text}, with no field to test {'it' if len(objects) == 1 else 'them'} against."
        false = about(min(sum(by_field), len(new)))
        if not settings["known"]:
            return f"{text}, of which {false} would be chance. Give --known to name those already catalogued."
        text += f": {len(objects) - len(new):,} catalogued, {len(new):,} new{_by_nature(new)}."
        if len(new):
            text += f" Of the new ones, {false} would be chance."
        if within := np.count_nonzero(objects["known_name"][np.ma.compressed(new["parent_id"])] != ""):
            text += f" A catalogued object may hold {within:,} of them: see parent_id."
        return text

    def _of_targets(self) -> str:
        objects = self.objects
        if len(objects) > 1:
            return f"The data support {objects['supported'].sum():,} of {len(objects):,} targets."
        verdict = "The data do not show that it is real."
        if np.isnan(objects["expected_false"][0]):
            verdict = "There is no field to test it against."
        elif self.record.findings["found_blind"]:
            verdict = "It is also found blind."
        elif objects["supported"][0]:
            verdict = "The data support it at this place, though a blind search does not list it."
        return f"The target has {plural(objects['n_members'][0], 'member')}. {verdict}"

    def overview(self) -> Table:
        formats = {
            "nature": "", "distance_pc": ".0f", "log_age": ".2f", "n_members": "", "significance": ".1f",
            "supported": "", "object_id": "", "ra": ".3f", "dec": ".3f", "pmra": ".2f", "pmdec": ".2f",
            "parallax": ".2f", "parent_id": "",
        }  # fmt: skip
        if self.record.settings["target"]:
            formats["known_name"] = ""
        return with_names(shown(self.objects, **formats), self.objects, "object")

    def journal(self) -> tuple[Table, list[str]]:
        return self.objects, [name for name in _JOURNAL if name in self.objects.colnames]

    def page(self) -> Page:
        require(
            np.array_equal(self.objects["object_id"], np.arange(len(self.objects))),
            "Figures need every object, in its first order. To write a selection of them, give report=False.",
        )
        return objects_page(self)


def _by_nature(objects: Table) -> str:
    """As in " (2 open clusters, 1 moving group, 3 unclear)"."""
    natures = Counter(objects["nature"].tolist())
    unclear = natures.pop("unclear", 0)
    parts = [plural(count, nature).replace("galaxys", "galaxies") for nature, count in natures.most_common()]
    return f" ({', '.join(parts + [f'{unclear:,} unclear'] * bool(unclear))})" if parts else ""

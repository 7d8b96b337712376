"""How a search of real data is scored against published cores and members."""

import numpy as np
import pandas as pd

from starkin.core import sphere

MEMBER = 0.5  # the least probability of a member
STRIP_DEG = 5.0


def is_held_out(ra, dec):
    """Every second strip of Galactic longitude is kept aside, so that cones which overlap mostly fall together."""
    longitude = sphere.ra_dec(sphere.direction(ra, dec) @ sphere.GALACTIC.T)[0]
    return longitude // STRIP_DEG % 2 == 1


def members_of(found, stars):
    """The listed stars of a search, beside their rows of the input."""
    members = pd.DataFrame({name: np.array(found.members[name]) for name in ("object_id", "row", "probability")})
    return members.join(stars.drop(columns=["probability", "row"], errors="ignore"), on="row")


def score_cores(cores, members):
    """A row for each core: its size, whether it is recovered or shredded, and the object that holds most of it.

    A core is recovered when one object holds half of it, and it is at least a quarter of that object's members.
    One that overlaps no other is shredded when two objects each hold a quarter of it.
    """
    members = members[members["probability"] >= MEMBER]
    sizes = members["object_id"].value_counts()
    shared = cores["source_id"].duplicated(keep=False)
    rows = []
    for name, core in cores.groupby("cluster"):
        held = members["object_id"][members["source_id"].isin(core["source_id"])].value_counts()
        alone = not shared[core.index].any()
        rows.append(
            {
                "cluster": name,
                "stars": len(core),
                "recovered": bool(((held >= len(core) / 2) & (held >= sizes[held.index] / 4)).any()),
                "alone": alone,
                "shredded": alone and (held >= len(core) / 4).sum() >= 2,
                "object_id": held.index[0] if len(held) else -1,
                "held": held.iloc[0] if len(held) else 0,
                "of": sizes[held.index[0]] if len(held) else 0,
            }
        )
    return pd.DataFrame(rows)


def count_impossible(objects, members):
    """Members that are far too near, or move far too differently, to belong to a small and distant object."""
    members = members[members["probability"] >= MEMBER]
    own = objects.iloc[members["object_id"]].set_index(members.index)
    parallax = own["parallax"].clip(lower=0)
    too_near = members["parallax"] > 2 * parallax + 1 + 5 * members["parallax_error"]
    offset = np.hypot(members["pmra"] - own["pmra"], members["pmdec"] - own["pmdec"])
    too_fast = offset > 5 + 5 * parallax + 10 * members[["pmra_error", "pmdec_error"]].max(axis=1)
    return int(((too_near | too_fast) & (parallax < 10) & (own["radius_deg"] < 5)).sum())


def f1_score(ours, theirs):
    return 2 * (ours & theirs).sum() / max(ours.sum() + theirs.sum(), 1)

"""The published parameters of open clusters, under the names of Hunt & Reffert."""

import re
from functools import cache

import numpy as np
import pandas as pd
from common import DATA

GAIA = DATA / "gaia"
QUANTITIES = ["log_age", "extinction_v", "modulus"]


def key(name):
    return re.sub(r"[^a-z0-9]", "", name.lower())


@cache
def hunt_reffert():
    """All of their 2024 entries with the Type (o is bound and m is not), and the figures of the bound ones."""
    types = pd.read_parquet(GAIA / "parameters/hunt2024_types.parquet")
    bound = pd.read_csv(GAIA / "catalogues/hunt_reffert_2024.csv.gz").drop(columns=["Type", "AllNames"])
    table = types[["Name", "Type", "AllNames"]].merge(bound, how="left", on="Name")
    return table.set_index(table["Name"].map(key))


def _by_their_names(table, column):
    table = table.set_index(table[column].map(key))
    table = table[~table.index.duplicated()]
    ours = hunt_reffert()
    aliases = (map(key, [name, *str(others).split(",")]) for name, others in zip(ours["Name"], ours["AllNames"]))
    found = [next((alias for alias in own if alias in table.index), "") for own in aliases]
    return table.reindex(found).set_index(ours.index)


@cache
def catalogues():
    """Each of four catalogues' QUANTITIES."""
    dias = _by_their_names(pd.read_parquet(GAIA / "parameters/dias2021.parquet"), "Cluster")
    dias["modulus"] = 5 * np.log10(dias["Dist"] / 10)
    cavallo = _by_their_names(pd.read_parquet(GAIA / "parameters/cavallo2024.parquet"), "Cluster")
    cantat = _by_their_names(pd.read_csv(GAIA / "catalogues/cantat_gaudin_2020.csv"), "Cluster")
    tables = {
        "Hunt & Reffert 2024": hunt_reffert()[["logAge50", "AV50", "MOD50"]],
        "Cantat-Gaudin 2020": cantat[["AgeNN", "AVNN", "DMNN"]],
        "Cavallo 2024": cavallo[["logAge50", "AV50", "dMod50"]],
        "Dias 2021": dias[["logage", "Av", "modulus"]],
    }
    numbers = {name: table.apply(pd.to_numeric, errors="coerce") for name, table in tables.items()}
    return {name: table.set_axis(QUANTITIES, axis=1)[~table.index.duplicated()] for name, table in numbers.items()}


def median_of(names):
    """For the clusters that all of these catalogues have."""
    stacked = pd.concat([catalogues()[name].dropna() for name in names]).groupby(level=0)
    return stacked.median()[stacked.size() == len(names)]


@cache
def king_radii():
    return _by_their_names(pd.read_parquet(GAIA / "parameters/almeida2025.parquet"), "Name")

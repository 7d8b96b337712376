"""The fastest peer of the search: fast-hdbscan, and then ocelot's test of significance."""

import warnings

import numpy as np
from fast_hdbscan import HDBSCAN
from ocelot.verify.significance import cluster_significance_test

from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.io.healpix import pixel_directions, pixels_at

TILE_ORDER = 2  # of HEALPix: tiles are 14.7 degrees apart,
TILE_RADIUS_DEG = 12.0  # and this wide, so that each star is in about two of them


def peer(stars):
    """As Hunt & Reffert 2023: five scaled dimensions, three minimum sizes, leaves, then the test at 3 sigma."""
    places = np.asarray(directions(stars))
    points = np.column_stack(
        [
            *sphere.to_map(sphere.axes(*sphere.ra_dec(places.mean(0))), places),
            stars["pmra"],
            stars["pmdec"],
            stars["parallax"],
        ]
    )
    low, middle, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
    points, clusters = (points - middle) / (high - low), []
    for size in 10, 20, 40:
        labels = HDBSCAN(min_cluster_size=size, min_samples=10, cluster_selection_method="leaf").fit_predict(points)
        with warnings.catch_warnings(action="ignore"):
            significance = cluster_significance_test(points, labels)[0] if labels.max() >= 0 else {}
        clusters += [labels == label for label, sigma in significance.items() if sigma > 3]
    return clusters


def peer_on_tiles(stars):
    """The clusters of each overlapping tile of a wide sky, as rows of `stars`."""
    places = np.asarray(directions(stars))
    clusters = []
    for centre in pixel_directions(np.unique(pixels_at(stars["ra"], stars["dec"], TILE_ORDER)), TILE_ORDER):
        rows = np.flatnonzero(sphere.separation(places, centre) < TILE_RADIUS_DEG)
        clusters += [rows[own] for own in peer(stars[rows])]
    return clusters

"""From a fitted stream to a candidate object: its track with errors, its gaps, and its stars' probabilities."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from starkin.astrometry.candidate import LISTED, TRACK, Body, Candidate, no_details
from starkin.astrometry.streams.corridor import CELL_DEG, Corridor
from starkin.astrometry.streams.density import Density, Sample, find_gaps, off_track_odds, smooth_density
from starkin.astrometry.streams.population import OFF_SEQUENCE, diagram_density
from starkin.astrometry.streams.ribbon import WARM, Ribbon, Terms, beside_deg, best_run
from starkin.astrometry.streams.start import ACROSS, ALONG, MODULUS, OFFSET
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import MAG_PER_E_FOLD, PC_MAS, parallax_at
from starkin.kernels import star_matrix as m

SHORTEST_DEG = 5.0
_SHORTEST_WIDTHS = 7.0  # a round clump is about five of its widths long
_HARDLY_ANY = 0.1  # stars on one side of a track, for each on the other side or on the track itself
_FAINTEST_SHARE = 0.25  # of its usual density, with which a stream still goes on
_LEAST_ODDS = 0.05  # of a star that could be listed
_ITERATIONS = 8
_LEARNING = 4  # the iteration in which the members' own diagram is learned; a second time would learn its own noise
_ISOCHRONE_STARS = 60.0  # the isochrone counts for so many sure members against those
_MEMBER_BLUR = np.array([0.2, 0.035])  # mag in magnitude and in colour,
_BLUR_STARS = 300.0  # for this many members
_LOCAL_CELLS = 4.0  # over which the width and the parallax are averaged
_WIDTH_STARS = 10.0  # the whole stream's width counts for so many members at each place
_ISOCHRONE_ERROR = 0.25  # mag in the modulus, since the age and the metallicity are not known
_PARALLAX_ERROR = 0.03  # mas, of the zero point, where only parallaxes give the distance
_LOOSEST_MODULUS = 0.75  # mag; a distance with a larger error is left empty


def _learned_odds(corridor: Corridor, terms: Terms, membership: Array) -> Array:
    """From the magnitudes and colours of the other members, which need not be in Gaia's bands, and the isochrone."""
    diagram = corridor.diagram
    known = np.isfinite(diagram.field)
    members = membership[known].sum()
    if members < _ISOCHRONE_STARS:
        return terms.by_colour
    blur = _MEMBER_BLUR * (_BLUR_STARS / members) ** (1 / 6)
    nearer = (terms.means[MODULUS] - np.average(terms.means[MODULUS], weights=membership)) * diagram.in_gaia_bands
    density = diagram_density(diagram.magnitudes - nearer, diagram.colours, membership, blur)
    others = np.maximum(density - membership / (members * 2 * np.pi * blur.prod()), 0)
    learned = OFF_SEQUENCE + (1 - OFF_SEQUENCE) * others / diagram.field
    sure = membership @ membership
    return np.where(known, (sure * learned + _ISOCHRONE_STARS * terms.by_colour) / (sure + _ISOCHRONE_STARS), 1)


def _samples(ribbon: Ribbon, corridor: Corridor, terms: Terms) -> tuple[Sample, Sample]:
    """The stars and the cells, from the corridor's first knot.

    A sheet lies on both sides of the track. What lies on one side only may be the stream's own.
    """
    origin = ribbon.curves.knots[0]
    along, across = corridor.data[[m.X, m.Y]].astype(float)
    odds = terms.by_motion * terms.by_colour
    odds = odds / (1 + ribbon.sheets.min(axis=0)[ribbon.segments(along)] * odds)
    stars = Sample(
        np.clip(along - origin, 0, np.ptp(ribbon.curves.knots) - 1e-9),
        ribbon.offsets(along, across),
        terms.profile,
        odds,
    )
    along, across, counts = corridor.cells
    return stars, Sample(along - origin, ribbon.offsets(along, across), ribbon.cell_profiles(), counts)


def _settle(ribbon: Ribbon, corridor: Corridor) -> tuple[Terms, Density]:
    """The density along the track, and the stars' odds from the members' own diagram."""
    terms = first = ribbon.terms(corridor)
    shares = np.full(round(np.ptp(ribbon.curves.knots) / CELL_DEG), ribbon.share)
    for iteration in range(_ITERATIONS):
        stars, cells = _samples(ribbon, corridor, terms)
        odds = shares[stars.cells] * stars.profile * stars.values
        density = smooth_density(stars, cells, odds / (1 + odds), shares)
        shares = density.shares
        if iteration == _LEARNING:
            terms = first._replace(by_colour=_learned_odds(corridor, first, odds / (1 + odds)))
    return terms, density


def _extent(stars: Sample, cells: Sample, density: Density) -> slice:
    """The run of cells over which a faint stream gains most."""
    share = np.average(density.shares, weights=density.members + 1e-30) * _FAINTEST_SHARE
    count = len(density.shares)
    gains = np.bincount(stars.cells, np.log1p(share * stars.profile * stars.values), count)
    return best_run(gains - np.bincount(cells.cells, cells.values * np.log1p(share * cells.profile), count))


def _local_means(stars: Sample, values: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """In each cell, the weighted sum of the values about it and the sum of their weights."""
    sums = np.array([np.bincount(stars.cells, weights * values, count), np.bincount(stars.cells, weights, count)])
    summed, weight = gaussian_filter1d(sums, _LOCAL_CELLS, axis=1, mode="constant") * np.sqrt(2 * np.pi) * _LOCAL_CELLS
    return summed, weight


def _distances(ribbon: Ribbon, along: Array) -> tuple[Array, Array]:
    """In pc, with their errors."""
    knots = ribbon.curves.knots
    modulus = np.interp(along, knots, ribbon.curves.means[MODULUS])
    by_parallax = MAG_PER_E_FOLD * _PARALLAX_ERROR / parallax_at(modulus)
    systematic = _ISOCHRONE_ERROR if ribbon.corridor.diagram.in_gaia_bands.mean() > 0.5 else by_parallax
    error = np.sqrt(np.interp(along, knots, ribbon.curves.variances[MODULUS]) + systematic**2)
    distances = np.where(error < _LOOSEST_MODULUS, PC_MAS / parallax_at(modulus), np.nan)
    return distances, distances * error / MAG_PER_E_FOLD


def _track(ribbon: Ribbon, corridor: Corridor, stars: Sample, membership: Array, density: Density) -> Array:
    """A point in the middle of each cell."""
    count = len(density.shares)
    knots = ribbon.curves.knots
    along = knots[0] + (np.arange(count) + 0.5) * CELL_DEG
    axes, velocities = ribbon.axes_at(along)
    track = np.zeros(count, TRACK)
    track["along_deg"] = np.r_[0, np.cumsum(sphere.separation(axes[1:, 2], axes[:-1, 2]))]
    track["ra"], track["dec"] = sphere.ra_dec(axes[:, 2])
    equatorial = sphere.axes(track["ra"], track["dec"])[:, :2]
    track["pmra"], track["pmdec"] = np.matvec(equatorial, velocities).T
    variances = np.array([np.interp(along, knots, curve) for curve in ribbon.curves.variances])
    track["across_error_deg"] = np.sqrt(variances[OFFSET])
    turn = equatorial @ axes[:, :2].mT
    track["pmra_error"], track["pmdec_error"] = np.sqrt(np.matvec(turn**2, variances[[ALONG, ACROSS]].T)).T
    track["distance_pc"], track["distance_error_pc"] = _distances(ribbon, along)

    weights = membership * corridor.data[m.HAS_PARALLAX] / (corridor.data[m.C_PP] + m.STREAM_DEPTH**2)
    summed, weight = _local_means(stars, corridor.data[m.P], weights, count)
    weight = np.where(weight > 0, weight, np.nan)
    track["parallax"] = summed / weight
    track["parallax_error"] = weight**-0.5
    summed, members = _local_means(stars, stars.offsets**2, membership**2, count)
    overall = np.average(stars.offsets**2, weights=membership**2 + 1e-30)
    track["width_deg"] = ribbon.width * np.sqrt((summed / overall + _WIDTH_STARS) / (members + _WIDTH_STARS))
    track["width_error_deg"] = track["width_deg"] / np.sqrt(2 * (members + 1))
    track["members_per_deg"], track["members_error_per_deg"] = np.array(density[1:]) / np.gradient(track["along_deg"])
    return track


def _body(ribbon: Ribbon, track: Array, gaps: Array, corridor: Corridor, membership: Array) -> Body:
    """The stream as it is in its middle."""
    middle = track[len(track) // 2]
    axes = sphere.axes(middle["ra"], middle["dec"])
    errors = [
        middle[name] for name in ("across_error_deg", "across_error_deg", "pmra_error", "pmdec_error", "parallax_error")
    ]
    blurs = np.exp(np.average(np.log(corridor.data[[m.C_UU, m.C_PP]]), axis=1, weights=membership + 1e-12) / 2)
    return Body(
        centre=axes[2],
        velocity=[middle["pmra"], middle["pmdec"]] @ axes[:2],
        parallax=middle["parallax"],
        radius_deg=ribbon.width,
        dispersion=ribbon.dispersion,
        depth=m.STREAM_DEPTH,
        errors=np.r_[errors, np.inf],
        members=float(membership.sum()),
        motion_blur=blurs[0],
        parallax_blur=blurs[1],
        track=track,
        gaps=gaps,
    )


def _without_colours(ribbon: Ribbon) -> float:
    """The evidence from astrometry alone."""
    diagram = ribbon.corridor.diagram
    plain = replace(ribbon.corridor, diagram=diagram._replace(in_gaia_bands=np.zeros(len(ribbon.corridor), bool)))
    return replace(ribbon, corridor=plain).fitted(0).evidence


def _runs_along_edge(cells: Sample, own: slice, width: float) -> bool:
    """Is there sky beside it on one side only? Then it may be no ridge, but whatever grows towards the data's edge."""
    stars = cells.values * ((cells.cells >= own.start) & (cells.cells < own.stop))
    fewer, more = sorted(stars @ (side * cells.offsets > beside_deg(width)) for side in (-1, 1))
    is_narrow_strip = more < _HARDLY_ANY * (stars @ cells.profile)
    return bool(fewer < _HARDLY_ANY * more and not is_narrow_strip)


def stream_of(ribbon: Ribbon, credit: float) -> Candidate | None:
    """None if it is too warm or too short to be a stream, or lies along an edge. `credit` is added to its evidence."""
    terms = ribbon.terms(ribbon.corridor)
    corridor = ribbon.corridor.take(np.flatnonzero(terms.by_motion > _LEAST_ODDS))
    terms, density = _settle(ribbon, corridor)
    stars, cells = _samples(ribbon, corridor, terms)
    own = _extent(stars, cells, density)
    length = (own.stop - own.start - 1) * CELL_DEG
    if ribbon.dispersion >= WARM or length < max(SHORTEST_DEG, _SHORTEST_WIDTHS * ribbon.width):
        return None
    if _runs_along_edge(cells, own, ribbon.width):
        return None

    odds = density.shares[stars.cells] * stars.profile * stars.values
    on_track = odds / (1 + odds)
    odds += off_track_odds(stars, cells, odds, ribbon.width)
    is_inside = (stars.cells >= own.start - 1) & (stars.cells <= own.stop)
    membership = is_inside * odds / (1 + odds)
    whole = _track(ribbon, corridor, stars, on_track, density)
    middles = (np.arange(len(whole)) + 0.5) * CELL_DEG
    whole["along_deg"] -= whole["along_deg"][own.start]
    gaps = find_gaps(stars, cells, ribbon.share, len(whole))
    gaps["along_deg"] = np.interp(gaps["along_deg"], middles, whole["along_deg"])
    track = whole[own]
    gaps = gaps[(gaps["along_deg"] > 0) & (gaps["along_deg"] < track["along_deg"][-1])]

    listed = np.flatnonzero(membership >= LISTED)
    details = no_details(len(listed))
    details["along_deg"] = np.interp(stars.along[listed], middles, whole["along_deg"])
    details["across_deg"] = (
        stars.offsets / np.interp(stars.along, middles, np.gradient(whole["along_deg"]) / CELL_DEG)
    )[listed]
    details["distance_pc"] = np.interp(stars.along[listed], middles, whole["distance_pc"])
    by_motion = membership.sum() / cells.values.sum() * terms.by_motion[listed]
    astrometric = _without_colours(ribbon)
    return Candidate(
        body=_body(ribbon, track, gaps, corridor, membership),
        stars=corridor.stars.take(listed),
        probability=membership[listed],
        motion_probability=by_motion / (1 + by_motion),
        astrometric_evidence=astrometric + credit,
        photometric_evidence=ribbon.evidence - astrometric,
        details=details,
    )

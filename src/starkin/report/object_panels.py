"""The panels of one object of a search. Each draws the same stars, so that a selection shows in all."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS, fading_mag
from starkin.io.isochrones import STAGE_POINTS
from starkin.report.chart import BEYOND, LEAST_REACH_DEG, PM_LABELS, Chart, places
from starkin.report.figure import Layer, Panel, Rows, bars, padded
from starkin.report.sky_sample import VIEW_RADII

_FIELD_SHARE = 0.4  # of the stars that an object may draw are kept for its field,
_OTHERS_SHARE = 0.15  # and this for each of its tails and its comoving stars
_TRIM = 0.01  # of the members at each end may lie off the first scale, so that one wild star does not set it
_VELOCITY_TRIM = 0.05  # likewise for radial velocities, which binaries scatter
# Margins, as shares of the range of the values, on each side.
_HAIR = 0.01  # that keeps a star off the frame
_SLIM = 0.02
_USUAL = 0.05
_ROOMY = 0.1
_MOTION_MARGIN = 1.0  # these three leave room to see the field around the members
_PARALLAX_MARGIN = 0.7
_VELOCITY_MARGIN = 0.5  # along the line of sight, and across it along a stream
_TRACK_MARGIN = 0.03  # beyond a track's ends, and twice that where its stars are drawn
_PROFILE_REACH = 1.3  # the factor by which a profile's panel reaches beyond its radii
_LEAST_MOTION_SPAN = 3.0  # mas/yr
_NEARBY_PC = 500.0  # within it, one star's parallax places it in depth
_FEWEST_VELOCITIES = 3
_IN_SPACE = ("x_pc", "y_pc", "z_pc")


@dataclass(frozen=True)
class Parts:
    """An object's stars."""

    field: Rows
    comoving: Rows
    tails: Rows
    members: Rows

    @classmethod
    def of(cls, stars: Rows, most: int) -> Parts:
        """From its rows of the sample, with about `most` stars in all. The surest members are drawn last."""
        role = stars["role"]
        in_tails = stars["tail_probability"] > 0
        field = stars.take(role == "field")
        field = replace(field, total=round(field["weight"].sum()))
        comoving = stars.take((role == "comoving") & ~in_tails).thinned(int(_OTHERS_SHARE * most))
        tails = stars.take((role == "comoving") & in_tails).thinned(int(_OTHERS_SHARE * most))
        left = most - len(comoving) - len(tails)
        members = stars.take(np.flatnonzero(role == "member")[::-1])
        members = members.thinned(left - min(len(field), int(_FIELD_SHARE * most)))
        return cls(field.thinned(left - len(members)), comoving, tails, members)

    def each(self, change: Callable[[Rows], Rows]) -> Parts:
        return Parts(*map(change, (self.field, self.comoving, self.tails, self.members)))

    def layers(self, x: str, y: str) -> list[Layer]:
        """Of the parts that have these columns."""
        layers = [
            Layer("specks", x, y, "grey", "field", self.field),
            Layer("crosses", x, y, "green", "comoving", self.comoving),
            Layer("triangles", x, y, "orange", "tails", self.tails),
            Layer("points", x, y, "blue", "members", self.members, shade="probability"),
        ]
        return [layer for layer in layers if layer.rows and x in layer.rows.columns and y in layer.rows.columns]

    def limits(self, name: str, margin: float) -> Array:
        """Around the members and the tails."""
        return padded(np.r_[self.members[name], self.tails[name]], margin, _TRIM)

    def limits_with_field(self, name: str) -> Array:
        limits = self.limits(name, _HAIR)
        if self.field.has(name):
            limits = np.r_[limits, padded(self.field[name], _HAIR, _TRIM)]
        return padded(limits, _USUAL)

    def limits_of_all_members(self, name: str) -> Array:
        """The same, with no member left off the scale."""
        return padded(np.r_[self.limits_with_field(name), self.members[name]], _SLIM)


def _in_depth(parts: Parts, row: Mapping[str, Any]) -> Parts:
    """Near the Sun each star has a place in space, and a magnitude `_mag` as if it were at the object's centre."""

    def placed(stars: Rows) -> Rows:
        positions = np.column_stack([stars[name] for name in _IN_SPACE])
        distances_pc = PC_MAS / np.where(stars["parallax"] > 0, stars["parallax"], np.nan)
        by_parallax = places(stars) @ sphere.GALACTIC.T * distances_pc[:, None]
        positions = np.where(np.isnan(positions), by_parallax.round(1), positions).astype(np.float32)
        further_mag = fading_mag(np.linalg.norm(positions, axis=1) / row["distance_pc"])
        return stars.adding(**dict(zip(_IN_SPACE, positions.T)), _mag=(stars["mag"] - further_mag).round(3))

    moved = parts.each(placed)
    field = moved.field if row["nature"] == "moving group" else parts.field.adding(_mag=parts.field["mag"])
    return replace(moved, field=field.without(*_IN_SPACE))


def _motion_panel(parts: Parts, row: Mapping[str, Any], is_wide: bool) -> Panel:
    limits = np.array([parts.limits(name, _USUAL if is_wide else _MOTION_MARGIN) for name in ("pmra", "pmdec")])
    middles = limits.mean(axis=1) if len(parts.members) else np.array([row["pmra"], row["pmdec"]])
    span = max(np.ptp(limits, axis=1).max(), _LEAST_MOTION_SPAN) * np.array([-0.5, 0.5])
    return Panel(*PM_LABELS, parts.layers("pmra", "pmdec"), "", middles[0] + span, middles[1] + span, is_equal=True)


def _isochrone_layer(isochrone: Rows, limits: tuple[Array, Array]) -> Layer:
    """The part near the limits, with a break where stars leap from the tip of the red giants to burning helium."""
    x, y = (np.insert(isochrone[name].round(3), sum(STAGE_POINTS[:2]), np.nan) for name in ("color", "mag"))
    is_inside = (x > limits[0].min()) & (x < limits[0].max()) & (y > limits[1].min()) & (y < limits[1].max())
    is_near = is_inside | np.r_[False, is_inside[:-1]] | np.r_[is_inside[1:], False]
    kept = is_near | np.r_[False, is_near[:-1]]
    return Layer("line", np.where(is_near, x, np.nan)[kept], y[kept], "red", "isochrone")


def _star_panels(parts: Parts, isochrone: Rows, bands: tuple[str, str]) -> Iterator[Panel]:
    """Colour against magnitude, and the parallax."""
    has_magnitudes = parts.members.has("mag")
    if has_magnitudes and parts.members.has("color"):
        is_moved = parts.members.has("_mag")
        mag = "_mag" if is_moved else "mag"
        limits = parts.limits_with_field("color"), parts.limits_of_all_members(mag)
        layers = parts.layers("color", mag) + ([_isochrone_layer(isochrone, limits)] if len(isochrone) else [])
        label = f"{bands[0]} at the centre's distance" if is_moved else bands[0]
        yield Panel(bands[1], label, layers, "", limits[0], limits[1][::-1])
    if parts.members.has("parallax"):
        x, label = ("mag", bands[0]) if has_magnitudes else ("pmra", PM_LABELS[0])
        limits = parts.limits_of_all_members(x), parts.limits("parallax", _PARALLAX_MARGIN)
        yield Panel(label, "parallax (mas)", parts.layers(x, "parallax"), "", *limits)


def _velocity_panels(parts: Parts, bands: tuple[str, str]) -> Iterator[Panel]:
    """Radial velocities, against those that membership predicts if it does."""
    if np.isfinite(parts.members["radial_velocity"]).sum() < _FEWEST_VELOCITIES:
        return
    label = "radial velocity (km/s)"
    limits = padded(parts.members["radial_velocity"], _VELOCITY_MARGIN, _VELOCITY_TRIM)
    if parts.members.has("predicted_radial_velocity"):
        span = parts.limits("predicted_radial_velocity", _ROOMY)
        layers = [*parts.layers("predicted_radial_velocity", "radial_velocity"), Layer("line", span, span, "red")]
        yield Panel(f"predicted {label}", label, layers, "", span, padded(np.r_[span, limits], _HAIR))
    elif parts.members.has("mag"):
        has_velocity = np.isfinite(parts.members["radial_velocity"])
        span = padded(parts.members["mag"][has_velocity], _ROOMY)
        yield Panel(bands[0], label, parts.layers("mag", "radial_velocity"), "", span, limits)


def _brief(values: Array) -> Array:
    """To three digits, which is all that a reader wants of them, and keeps a page small."""
    return np.char.mod("%.3g", values).astype(float)


def _profile_panel(profile: Rows) -> Panel:
    """The stars that move like the object, with their errors, and the King profile on its background."""
    x, y, error, model = (profile[name] for name in ("offset_deg", "density", "density_error", "model_density"))
    low = min(model.min(), y[y > 0].min(initial=np.inf)) / 3
    layers = [
        bars(_brief(x), _brief(np.maximum(y - error, low)), _brief(y + error), "sky"),
        Layer("points", _brief(x[y > 0]), _brief(y[y > 0]), "blue", "stars that move like it"),
        Layer("line", _brief(x), _brief(model), "red", "King profile"),
    ]
    limits = (x[0] / _PROFILE_REACH, x[-1] * _PROFILE_REACH), (low, 2 * (y + error).max())
    return Panel("degrees from the centre", "stars per square degree", layers, "", *limits, log="xy")


def _space_panels(parts: Parts) -> Iterator[Panel]:
    """Along the Galactic axes, on one scale."""
    limits = {name: parts.limits(name, _ROOMY) for name in _IN_SPACE}
    span = max(map(np.ptp, limits.values())) * np.array([-0.5, 0.5])
    for names in combinations(_IN_SPACE, 2):
        x_label, y_label = (f"Galactic {name[0].upper()} (pc)" for name in names)
        x_limits, y_limits = (limits[name].mean() + span for name in names)
        yield Panel(x_label, y_label, parts.layers(*names), "", x_limits, y_limits, is_equal=True)


def object_panels(
    row: Mapping[str, Any], parts: Parts, isochrone: Rows, profile: Rows, bands: tuple[str, str]
) -> list[Panel]:
    """Of a cluster, a moving group or a galaxy. `bands` name the magnitude and the colour."""
    centre = places(row)
    apart = [sphere.separation(places(stars), centre) for stars in (parts.field, parts.members)]
    furthest = np.concatenate(apart).max(initial=0) or np.inf
    chart = Chart(centre, max(min(VIEW_RADII * row["radius_deg"], BEYOND * furthest), LEAST_REACH_DEG))
    parts = parts.each(chart.placed)
    parts = _in_depth(parts, row) if row["distance_pc"] < _NEARBY_PC or row["nature"] == "moving group" else parts
    parts = parts.each(Rows.without)
    return [
        chart.panel(parts.layers("_x", "_y")),
        _motion_panel(parts, row, chart.is_wide),
        *_star_panels(parts, isochrone, bands),
        *_velocity_panels(parts, bands),
        *([_profile_panel(profile)] if len(profile) else []),
        *(_space_panels(parts) if parts.members.has("x_pc") else []),
    ]


def _along_track(stars: Rows, track: Rows) -> Rows:
    """Stars that the search has not placed on the track are placed by its nearest point."""
    path = places(track)
    vectors = places(stars)
    forwards = np.gradient(path, axis=0)
    forwards /= np.linalg.norm(forwards, axis=1, keepdims=True)
    nearest = (vectors @ path.T).argmax(axis=1)
    along = track["along_deg"][nearest] + np.degrees(np.vecdot(vectors, forwards[nearest]))
    across = np.degrees(np.vecdot(vectors, np.cross(path, forwards)[nearest]))
    along, across = (
        np.where(np.isnan(stars[name]), values.round(3), stars[name]).astype(np.float32)
        for name, values in (("along_deg", along), ("across_deg", across))
    )
    return stars.adding(along_deg=along, across_deg=across)


def _run_panel(track: Rows, name: str, error: str, label: str, *more: Layer) -> Panel:
    """One of a track's columns along it, with its errors."""
    along = track["along_deg"]
    values = track[name]
    errors = np.nan_to_num(track[error])
    layers = [bars(along, values - errors, values + errors, "sky"), Layer("line", along, values, "blue"), *more]
    return Panel("degrees along", label, layers, "", padded(along, _TRACK_MARGIN))


def stream_panels(parts: Parts, track: Rows, gaps: Rows, bands: tuple[str, str]) -> list[Panel]:
    """On the sky, and then along the stream's own length."""
    chart = Chart.around(np.concatenate([places(track), places(parts.field)]))
    parts = parts.each(lambda stars: _along_track(chart.placed(stars), track).without())
    along = track["along_deg"]
    panels = [chart.panel([*parts.layers("_x", "_y"), chart.line(places(track), "red", "track")])]
    for name, label, curve, limits, wide in (
        ("across_deg", "degrees across", 0 * along, parts.limits_with_field("across_deg"), 2),
        ("pmra", PM_LABELS[0], track["pmra"], parts.limits("pmra", _VELOCITY_MARGIN), 1),
        ("pmdec", PM_LABELS[1], track["pmdec"], parts.limits("pmdec", _VELOCITY_MARGIN), 1),
    ):
        layers = [*parts.layers("along_deg", name), Layer("line", along, curve, "red", "track")]
        panels.append(Panel("degrees along", label, layers, "", padded(along, 2 * _TRACK_MARGIN), limits, wide=wide))
    marks = [Layer("triangles", gaps["along_deg"], np.zeros(len(gaps)), "red", "gaps")] if len(gaps) else []
    panels.append(_run_panel(track, "members_per_deg", "members_error_per_deg", "members per degree", *marks))
    if track.has("distance_pc"):
        panels.append(_run_panel(track, "distance_pc", "distance_error_pc", "distance (pc)"))
    return [*panels, *_star_panels(parts, Rows({}), bands)]

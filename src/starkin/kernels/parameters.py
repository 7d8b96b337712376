"""The place of each of a component's parameters in its vector. `astrometry/model/likelihood.py` says what they mean."""

X, Y, LOG_RADIUS, LOG_AREA, E1, E2, TILT = range(7)
U, V, PARALLAX, RECESSION = range(7, 11)
LOG_DISPERSION, A1, A2, LOG_DEPTH, LOG_ERROR_SCALE, LOG_STRAYS = range(11, 17)
COUNT = 17

STRAY_SCATTER = 3.0  # strays scatter this many times as widely as other members, as binaries and bad solutions do
PARALLAX_SCATTER = 0.012  # mas; what Gaia's systematic errors add from star to star (Lindegren et al. 2021)

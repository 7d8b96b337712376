import numpy as np

import starkin
from starkin.core import sphere
from starkin.mocks import planted
from starkin.mocks.galaxy import velocity_for
from starkin.mocks.sky import as_table, light_up


def assert_same(a, b, names=None):
    assert len(a) == len(b)
    for name in names or a.colnames:
        np.testing.assert_array_equal(np.asarray(a[name]), np.asarray(b[name]), err_msg=name)


def field(stars=15_000, centre=(100, -35), **options):
    return starkin.simulate("sky", stars=stars, centre=centre, clusters=0, **options)


def cluster_table(group, ra, dec, kpc, pmra, pmdec, members, radial_velocity=20, **shape):
    rng, towards = np.random.default_rng(group), sphere.direction(ra, dec)
    stars = planted.cluster(
        towards, kpc, velocity_for(towards, kpc, pmra, pmdec, radial_velocity), members, rng, **shape
    )
    return as_table(light_up(stars, kpc > 6, rng), np.full(members, group), 10**7 * (group + 1))

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import assert_same
from sklearn.cluster import DBSCAN

import starkin
from starkin.chemistry.components import fit_components
from starkin.chemistry.pixel_distances import pixel_grouper
from starkin.io import apogee, columns
from starkin.io.read import label
from starkin.io.write import write_blocks

SMALL = {"stars": 1500, "volume": 6, "seed": 2}


@pytest.fixture(scope="module")
def spectra():
    return starkin.simulate("spectra", noise=0.004, masked=0.0005, **SMALL)


@pytest.fixture(scope="module")
def on_disk(spectra, tmp_path_factory):
    """Their file, in two blocks, and its tagging."""
    path = tmp_path_factory.mktemp("spectra") / "a.parquet"
    write_blocks([spectra[:700], spectra[700:]], len(spectra), path, "parquet")
    return path, starkin.tag(path)


def test_default_path_beats_the_papers_and_is_the_same_from_disk(spectra, on_disk, tmp_path):
    ours = starkin.tag(spectra)
    assert starkin.score(ours, truth=spectra).recovery_fraction > 0.8 and "flux" not in ours.members.colnames
    assert (
        "Component 1" in [axes.get_title() for axes in ours.plot().axes]
        and ours.plot(0).axes[-1].get_ylabel() == "flux"
    )
    write_blocks([spectra[:700], spectra[700:]], len(spectra), tmp_path / "fits", "fits")
    for theirs in on_disk[1], starkin.tag(tmp_path / "fits"):
        assert_same(theirs.members, ours.members, ["row", "group_id"])


def test_score_leaves_spectra_on_disk(spectra, on_disk, tmp_path, monkeypatch):
    path, tagged = on_disk
    tagged.write(tmp_path / "run")
    read = columns.read_table
    monkeypatch.setattr(
        columns,
        "read_table",
        lambda source, *more: pytest.fail() if "a.parquet" in label(source) else read(source, *more),
    )
    for truth in path, spectra[[name for name in spectra.colnames if spectra[name].ndim == 1]]:
        assert starkin.score(tmp_path / "run", truth=truth).recovery_fraction > 0.8


@pytest.mark.parametrize(
    "options",
    [{"masks": "interpolate"}, {"masks": "pairwise", "components": 0}, {"masks": "common", "fit_metallicity": True}],
)
def test_the_papers_path(spectra, options):
    table = spectra[:800]
    table["fe_h"] = np.random.default_rng(0).normal(size=len(table))
    finds = starkin.score(starkin.tag(table, method="dbscan", **options), truth=table).finds
    assert len(finds) > 5 and np.median(finds["homogeneity"]) > 0.7


def test_components_are_those_of_a_plain_svd():
    rng = np.random.default_rng(0)
    terms = np.c_[np.ones(1200), rng.normal(size=1200)]
    flux = (
        terms @ rng.normal(size=(2, 200))
        + (rng.normal(size=(1200, 3)) * [3, 2, 1]) @ rng.normal(size=(3, 200))
        + rng.normal(size=(1200, 200))
    )
    _, singular, vectors = np.linalg.svd(flux - terms @ np.linalg.lstsq(terms, flux)[0], full_matrices=False)
    good = rng.random(flux.shape) > 0.03
    ours = fit_components((flux * good).astype("f4"), good, terms, 3, 0, 2)
    np.testing.assert_allclose(ours.variances, singular[:3] ** 2 / 1198, rtol=0.02)
    assert np.abs(np.vecdot(ours.vectors, vectors[:3])).min() > 0.995


def test_dbscan_on_pixels_with_gaps():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(90, 40))[rng.integers(90, size=1100)] + rng.normal(0, 0.3, (1100, 40))).astype("f4")
    points[rng.random(points.shape) < 0.1] = np.nan
    apart = np.sqrt(40 * np.array([np.nanmean((points - point) ** 2, axis=1) for point in points]))
    theirs, ours = (
        DBSCAN(2.3, min_samples=3, metric="precomputed").fit_predict(apart),
        pixel_grouper(points, 3, 2).groups_at(2.3),
    )
    assert len(set(zip(ours, theirs))) == len(set(theirs)) > 50 and ((ours < 0) == (theirs < 0)).all()


def test_own_coefficients(tmp_path):
    np.savez(tmp_path / "model.npz", terms=["1", "teff*mg_fe"], coefficients=[np.ones(60), np.zeros(60)])
    np.testing.assert_allclose(
        starkin.simulate("spectra", stars=5, noise=0, model=tmp_path / "model.npz")["flux"], np.ones((5, 60))
    )


def test_a_folder_of_apstar_files(spectra, tmp_path):
    catalogue, pixels = spectra["teff", "logg", "true_group"][:300], np.r_[apogee.DETECTORS]
    catalogue["APOGEE_ID"] = [f"2M{index:08}+0000000" for index in range(300)]
    for name, normalised in zip(catalogue["APOGEE_ID"], spectra["flux"]):
        flux, mask = np.zeros((2, 8575), "f4"), np.zeros((2, 8575), "i2")
        flux[0, pixels] = np.nan_to_num(normalised) * np.linspace(900, 500, len(pixels))
        flux[0, 1000], mask[0, 1000] = 1e5, 1 << 1
        units = [fits.PrimaryHDU(), *map(fits.ImageHDU, (flux, 0 * flux + 3, mask))]
        fits.HDUList(units).writeto(path := tmp_path / f"apStar-dr17-{name}.fits")
    flux, error = apogee.read_spectrum(path)
    assert (
        np.isinf(error[1000 - 322])
        and np.median(np.abs(flux / normalised / np.nanmedian(flux / normalised) - 1)[np.isfinite(error)]) < 0.01
    )
    path.write_bytes(path.read_bytes()[:9000])
    result = starkin.tag(tmp_path, catalogue=Table(catalogue), all_stars=True)
    assert result.record.ledger.dropped == {"without a usable spectrum": 1} and path.name in str(
        result.record.ledger.notes
    )


def test_real_spectra(data):
    spectra = {path.name: apogee.read_spectrum(path) for path in (data / "chemistry/spectra").glob("*.fits")}
    assert len(spectra) == 3 and len(apogee.spectrum_files(data / "chemistry/spectra")) == 2
    np.testing.assert_allclose(
        apogee.WAVELENGTH, np.load(data / "chemistry/spectra/apogee_wavelength.npz")["wavelength"], atol=0.01
    )
    for flux, error in spectra.values():
        good = np.isfinite(error)
        assert 0.8 < good.mean() < 1 and 0.96 < np.median(flux[good]) < 1 and np.median(error[good]) < 0.02
    # One star is there as both kinds of file.
    (a, a_error), (b, b_error) = (one for name, one in spectra.items() if "2M19535443" in name)
    assert np.median(np.abs(a - b)[np.isfinite(a_error + b_error)]) < 0.005

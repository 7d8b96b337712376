"""fetch, against the server of archive.py."""

import hashlib
import threading

import numpy as np
import pytest
from archive import Archive, votable
from astropy.coordinates.name_resolve import sesame_url

import starkin
from starkin.api.fetch import CATALOGUES
from starkin.io import archive, download, tap
from starkin.io.read import read_table

GALAH = "galah_dr4_allstar_240705.fits"
LARGE = b"SIMPLE" + np.random.default_rng(0).bytes(3_000_000)


@pytest.fixture
def server(sky, monkeypatch):
    monkeypatch.setattr(download, "PAUSES", (0.001, 0.001))
    monkeypatch.setattr(tap, "POLLS", (0.001, 0.001))
    with Archive(sky["source_id", "ra", "dec"][:2400]) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        with sesame_url.set([server.url + "/sesame/"]):
            yield server
        server.shutdown()


@pytest.fixture
def cone(server, sky, tmp_path):
    """Fetches the mock's own cone, and checks that it came whole and that no job is left."""

    def fetch(**options):
        centre = np.median(sky["ra"]), np.median(sky["dec"])
        radius = np.ptp(sky["dec"]) / 2
        (path,) = starkin.fetch("cone", centre, radius=radius, output=tmp_path / "a.parquet", url=server.url, **options)
        np.testing.assert_array_equal(read_table(path)["source_id"], np.sort(server.stars["source_id"]))
        assert all(job.is_deleted for job in server.jobs)

    return fetch


def test_a_cut_reply_is_split_and_nothing_is_fetched_twice(cli, server, tmp_path):
    server.row_limit, server.outages = 1000, {"POST /async": 2}
    command = "fetch", "cone", "Some 'name'", "--radius", 0.3, "-o", "cone.fits", "--url", server.url
    assert cli(*command)[0] == 0
    assert "CIRCLE('ICRS', 100.0, -35.0, 0.3)" in server.queries[0] and "name" not in server.queries[0]
    np.testing.assert_array_equal(read_table(tmp_path / "cone.fits")["source_id"], np.sort(server.stars["source_id"]))
    asked = len(server.queries)
    assert asked >= 5  # the count, the reply that was cut, and its parts
    assert cli(*command)[0] == 0 and len(server.queries) == asked
    assert cli("fetch", "box", "350,10,-1,1", "-o", "cone.fits", "--url", server.url)[0] == 2


def test_a_large_region_is_split_before_it_is_asked_for(server, cone, monkeypatch):
    server.row_limit = 800
    monkeypatch.setattr(archive, "ROW_LIMIT", 800)
    cone()
    assert 4 <= len(server.jobs) <= 10 and not any(b"OVERFLOW" in server.answer(query) for query in server.queries)


def test_a_job_is_submitted_once_through_a_queue_and_a_broken_reply(server, cone):
    server.stars["note"] = 100 * "x"  # only a long reply is broken
    server.queue, server.breaks = 40, 2
    server.outages = {r"GET /async/1": 2, r"POST /async/1/phase": 1}
    cone(release="dr4")
    assert len(server.jobs) == 2 and server.breaks == 0
    assert "gaiadr4.gaia_source" in server.queries[1] and "tentative_parallax_bias" in server.queries[1]


def test_the_next_fetch_rejoins_a_job_after_an_outage(server, cone):
    server.outages = {"GET /async/1/results/result": 3}
    with pytest.raises(OSError, match="Try again later"):
        cone()
    cone()
    assert len(server.jobs) == 2


@pytest.mark.parametrize("when", ["submit", "run"])
def test_a_bad_query_stops_at_once(server, cone, when):
    server.bad_query = when
    with pytest.raises(OSError, match=r"refused the query.*Unknown table"):
        cone()
    assert server.requests.count("POST /async") == 1 and all(job.is_deleted for job in server.jobs)


def test_boxes_polygons_and_a_service_that_is_down(cli, server):
    server.stars = server.stars[:0]
    assert cli("fetch", "box", "350,10,-1,1", "-o", "box.csv", "--url", server.url)[0] == 0
    assert "(ra BETWEEN 350.0 AND 370.0 OR ra <= 10.0) AND dec BETWEEN -1.0 AND 1.0" in server.queries[-1]
    server.outages = {".*": 9}
    status, _, error = cli("fetch", "polygon", "0,0,1,0,1,1", "-o", "polygon.csv", "--url", server.url)
    assert status == 1 and "could not be fetched" in error and server.outages == {".*": 6}


def test_a_broken_download_resumes_as_long_as_it_gains(server, tmp_path):
    server.files, server.breaks = {GALAH: LARGE}, 6
    assert starkin.fetch("galah", output=tmp_path / "out", url=server.url)[0].read_bytes() == LARGE
    assert server.bytes_sent < 1.2 * len(LARGE) and len(list((tmp_path / "out").iterdir())) == 1


@pytest.mark.parametrize("then", ["the same", "another file", "no ranges"])
def test_a_partial_file_is_resumed_only_if_it_is_the_same(server, tmp_path, then):
    server.files, server.breaks, server.has_ranges = {GALAH: LARGE}, 4, False
    with pytest.raises(OSError, match="what came is kept"):
        starkin.fetch("galah", output=tmp_path, url=server.url)
    assert not (tmp_path / GALAH).exists()
    server.files[GALAH] = LARGE[:6] + LARGE[:5:-1] if then == "another file" else LARGE
    server.has_ranges, server.bytes_sent = then != "no ranges", 0
    assert starkin.fetch("galah", output=tmp_path, url=server.url)[0].read_bytes() == server.files[GALAH]
    assert (server.bytes_sent < len(LARGE)) == (then == "the same")


def test_bulk_files_are_checked_and_skipped(server, tmp_path):
    files = {
        "GaiaSource_000000-003111.csv.gz": b"north",
        "GaiaSource_786097-786431.csv.gz": b"south",
        "../escape": b"no",
    }
    sums = "".join(f"{hashlib.md5(data).hexdigest()}  {name}\n" for name, data in files.items())
    server.files = files | {"_MD5SUM.txt": sums.encode(), "GaiaSource_786097-786431.csv.gz": b"broken"}
    for _ in range(2):
        assert [
            path.read_bytes() for path in starkin.fetch("bulk", "45,3,1", output=tmp_path / "gaia", url=server.url)
        ] == [b"north"]
    assert len(server.requests) == 2
    with pytest.raises(OSError, match="786097"):
        starkin.fetch("bulk", output=tmp_path / "gaia", url=server.url)
    assert len(list((tmp_path / "gaia").iterdir())) == 2


def test_surveys_and_catalogues(server, sky, found, tmp_path):
    server.files = {"galah_dr4_allstar_240705.fits": b"SIMPLE  = T"}
    assert starkin.fetch("galah", output=tmp_path, url=server.url)[0].exists()
    with pytest.raises(OSError, match="404"):
        starkin.fetch("apogee", output=tmp_path, url=server.url)
    entry = found.objects["ra", "dec", "pmra", "pmdec"][:1]
    entry["Name"] = "Fetched 1"
    server.files = dict.fromkeys(CATALOGUES, votable(entry))
    starkin.fetch("catalogues", url=server.url)
    assert starkin.search(sky, physics=False).objects["known_name"][0] == "Fetched 1"

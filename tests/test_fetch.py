"""Against a server on loopback that speaks TAP's asynchronous protocol (UWS), and serves plain files."""

import hashlib
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import numpy as np
import pytest
from astropy.coordinates.name_resolve import sesame_url
from astropy.table import Table

import starkin
from starkin.io import download
from starkin.io.read import read_table

JOB = """<uws:job xmlns:uws="http://www.ivoa.net/xml/UWS/v1.0" xmlns:xlink="http://www.w3.org/1999/xlink">
<uws:jobId>{0}</uws:jobId><uws:phase>COMPLETED</uws:phase>
<uws:results><uws:result id="result" xlink:href="{1}/async/{0}/results/result"/></uws:results></uws:job>"""


def votable(table):
    table.write(buffer := io.BytesIO(), format="votable", tabledata_format="binary2")
    return buffer.getvalue().replace(
        b'<RESOURCE type="results">', b'<RESOURCE type="results"><INFO name="QUERY_STATUS" value="OK"/>'
    )


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        server, form = self.server, parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        if server.failures and "QUERY" in form:
            server.failures -= 1
            return self.reply(503)
        server.queries += form.get("QUERY", [])
        return self.reply(303, Location=f"{server.url}/async/{len(server.queries) - 1}")

    def do_DELETE(self):
        self.reply(200)

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.paths.append(path)
        if job := re.fullmatch(r"/async/(\d+)(/results/result)?", path):
            return self.reply(
                200, self.answer(server.queries[int(job[1])]) if job[2] else JOB.format(job[1], server.url).encode()
            )
        if path.startswith("/sesame"):
            return self.reply(200, b"%J 100.0 -35.0 = 06:40 -35:00\n")
        return self.reply(200, server.files[path[1:]]) if path[1:] in server.files else self.reply(404)

    def answer(self, query):
        table = self.server.stars
        for sign, value in re.findall(r"source_id (<|>=) (\d+)", query):
            table = table[(table["source_id"] < int(value)) == (sign == "<")]
        table = table[:700] if "COUNT" not in query else Table({"n": [len(table)]})  # cut without a word
        return votable(Table(list(table.itercols()), names=[name.upper() for name in table.colnames]))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(sky, monkeypatch):
    monkeypatch.setattr(download, "PAUSES", (0.01, 0.01))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.stars = f"http://127.0.0.1:{server.server_port}", sky[:2000]
        server.queries, server.paths, server.files, server.failures = [], [], {}, 0
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        with sesame_url.set([server.url + "/sesame/"]):
            yield server
        server.shutdown()


def test_a_cut_reply_is_split_and_nothing_is_fetched_twice(cli, server, tmp_path):
    server.failures, command = (
        2,
        ("fetch", "cone", "Some 'name'", "--radius", 0.3, "-o", "cone.fits", "--url", server.url),
    )
    assert cli(*command)[0] == 0
    assert "CIRCLE('ICRS', 100.0, -35.0, 0.3)" in server.queries[0] and "name" not in server.queries[0]
    np.testing.assert_array_equal(read_table(tmp_path / "cone.fits")["source_id"], np.sort(server.stars["source_id"]))
    asked = len(server.queries)
    assert cli(*command)[0] == 0 and len(server.queries) == asked
    assert cli("fetch", "box", "350,10,-1,1", "-o", "cone.fits", "--url", server.url)[0] == 2


def test_boxes_polygons_and_a_service_that_is_down(cli, server):
    server.stars = server.stars[:20]
    assert cli("fetch", "box", "350,10,-1,1", "-o", "box.csv", "--url", server.url)[0] == 0
    assert "(ra BETWEEN 350.0 AND 370.0 OR ra <= 10.0) AND dec BETWEEN -1.0 AND 1.0" in server.queries[-1]
    server.failures = 9
    status, _, error = cli("fetch", "polygon", "0,0,1,0,1,1", "-o", "polygon.csv", "--url", server.url)
    assert status == 1 and "could not be fetched" in error and server.failures == 6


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
    assert len(server.paths) == 2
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
    server.files = dict.fromkeys(download.CATALOGUES, votable(entry))
    starkin.fetch("catalogues", url=server.url)
    assert starkin.search(sky).objects["known_name"][0] == "Fetched 1"

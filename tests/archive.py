"""A server on loopback that queues, cuts, breaks and refuses as the archives are documented to.

It speaks TAP's asynchronous protocol (UWS 1.1), and serves plain files with ranges (RFC 9110).
"""

import hashlib
import io
import re
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from astropy.table import Table

JOB = """<uws:job xmlns:uws="http://www.ivoa.net/xml/UWS/v1.0" xmlns:xlink="http://www.w3.org/1999/xlink">
<uws:jobId>{number}</uws:jobId><uws:phase>{phase}</uws:phase>
<uws:results><uws:result id="result" xlink:href="{url}/async/{number}/results/result"/></uws:results>
{error}</uws:job>"""
ERROR = '<uws:errorSummary type="fatal"><uws:message>{}</uws:message></uws:errorSummary>'


def votable(table, status="OK"):
    table.write(buffer := io.BytesIO(), format="votable", tabledata_format="binary2")
    return buffer.getvalue().replace(b"</TABLE>", f'</TABLE><INFO name="QUERY_STATUS" value="{status}"/>'.encode())


@dataclass
class Job:
    query: str
    polls_left: int
    is_started: bool = False
    is_deleted: bool = False


class Archive(ThreadingHTTPServer):
    def __init__(self, stars):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.stars = stars
        self.files = {}
        self.row_limit = 10**6
        self.queue = 0  # polls that each job waits for
        self.outages = {}  # a pattern of "METHOD path": how many such requests get a 503
        self.breaks = 0  # long replies that stop a third of the way through
        self.has_ranges = True
        self.bad_query = ""  # "submit" or "run", where it is noticed
        self.jobs, self.requests, self.bytes_sent = [], [], 0

    @property
    def queries(self):
        return [job.query for job in self.jobs]

    def answer(self, query):
        table = self.stars
        for sign, value in re.findall(r"source_id (<|>=) (\d+)", query):
            table = table[(table["source_id"] < int(value)) == (sign == "<")]
        if "COUNT" in query:
            return votable(Table({"N": [len(table)]}))
        cut = Table(list(table[: self.row_limit].itercols()), names=[name.upper() for name in table.colnames])
        return votable(cut, "OVERFLOW" if len(cut) < len(table) else "OK")


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.server.breaks and len(body) > 200_000:
            self.server.breaks -= 1
            body = body[: len(body) // 3]
        self.server.bytes_sent += len(body)
        self.wfile.write(body)

    def send_file(self, body):
        tag = {"ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if not (asked and self.server.has_ranges and self.headers.get("If-Range") == tag["ETag"]):
            return self.reply(200, body, tag)
        start = int(asked[1])
        if start >= len(body):
            return self.reply(416)
        return self.reply(206, body[start:], tag | {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"})

    def submit(self, query):
        server = self.server
        if server.bad_query == "submit":
            return self.reply(400, b'<VOTABLE><INFO name="QUERY_STATUS" value="ERROR">Unknown table</INFO></VOTABLE>')
        server.jobs.append(Job(query, server.queue))
        return self.reply(303, headers={"Location": f"{server.url}/async/{len(server.jobs) - 1}"})

    def on_job(self, number, part):
        server, job = self.server, self.server.jobs[number]
        if job.is_deleted:
            return self.reply(404)
        if self.command != "GET":
            job.is_deleted, job.is_started = self.command == "DELETE", True
            return self.reply(303, headers={"Location": f"{server.url}/async"})
        if part:
            return self.send_file(server.answer(job.query))
        job.polls_left -= job.is_started
        phase = "QUEUED" if job.polls_left >= 0 else "ERROR" if server.bad_query else "COMPLETED"
        error = ERROR.format("Unknown table") * (phase == "ERROR")
        phase = phase if job.is_started else "PENDING"
        return self.reply(200, JOB.format(number=number, phase=phase, url=server.url, error=error).encode())

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        server.requests.append(request := f"{self.command} {path}")
        for pattern, count in server.outages.items():
            if count and re.fullmatch(pattern, request):
                server.outages[pattern] -= 1
                return self.reply(503)
        if request == "POST /async":
            return self.submit(form["QUERY"][0])
        if job := re.fullmatch(r"/async/(\d+)(/.*)?", path):
            return self.on_job(int(job[1]), job[2])
        if path.startswith("/sesame"):
            return self.reply(200, b"%J 100.0 -35.0 = 06:40 -35:00\n")
        return self.send_file(server.files[path[1:]]) if path[1:] in server.files else self.reply(404)

    do_POST = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass

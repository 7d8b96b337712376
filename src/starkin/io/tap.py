"""One query to a TAP service, as an asynchronous job (UWS 1.1).

pyvo's own client submits a query again after any failure and cannot resume a reply, so only its parser is used.
"""

import html
import io
import logging
import re
import time
import warnings
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import requests
from astropy.table import Table
from pyvo.io.uws import parse_job

from starkin.io.download import TIMEOUT, Refused, Spoiled, download, patiently
from starkin.io.read import read_table

log = logging.getLogger("starkin")
POLLS = (0.5, 30.0)  # seconds between them, at first and at most
_SLOWING = 1.3
_FAILED = ("ERROR", "ABORTED", "ARCHIVED")  # phases; any other but COMPLETED is worth waiting in
_WHAT = "The archive's reply"


def _request(method: str, url: str, **form: Any) -> requests.Response:
    def attempt() -> requests.Response:
        response = requests.request(method, url, data=form, timeout=TIMEOUT, allow_redirects=False)
        response.raise_for_status()
        return response

    return patiently(attempt, _WHAT)


def _refusal(reason: str) -> Refused:
    """`reason` may be a page, or a VOTable."""
    words = " ".join(html.unescape(re.sub(r"<!\[CDATA\[|\]\]>|<[^<>]*>", " ", reason)).split())
    return Refused(f"The archive refused the query: {words[:500] or 'it gave no reason'}")


def _submit(service: str, query: str, most_rows: int) -> str:
    """Returns the job's address."""
    url = f"{service}/async"
    try:
        response = _request("POST", url, REQUEST="doQuery", LANG="ADQL", QUERY=query, MAXREC=most_rows)
    except Refused as error:
        raise _refusal(f"{error}. {'' if error.response is None else error.response.text}") from error
    if "Location" not in response.headers:
        raise Refused(f"{service} does not answer as a TAP service does. Check --url.")
    return urljoin(url, response.headers["Location"])


def _state(job: str) -> Any:
    def attempt() -> Any:
        response = requests.get(job, timeout=TIMEOUT)
        response.raise_for_status()
        try:
            with warnings.catch_warnings(action="ignore"):
                state = parse_job(io.BytesIO(response.content))
        except ValueError as error:
            raise Spoiled("the job's description cannot be read") from error
        if not state.phase:
            raise Spoiled("the job has no phase")
        return state

    return patiently(attempt, _WHAT)


def _result_of(job: str) -> str:
    """Run the job, wait for it however long it queues, and give its result's address."""
    pause = POLLS[0]
    phase = ""
    while (state := _state(job)).phase != "COMPLETED":
        if state.phase in _FAILED:
            summary = state.errorsummary
            raise _refusal(summary.message.content or "" if summary and summary.message else state.phase)
        if state.phase == "PENDING" and not phase:
            _request("POST", f"{job}/phase", PHASE="RUN")
        elif state.phase != phase:
            log.info(f"The archive's job is {state.phase.lower()}.")
        phase = state.phase
        time.sleep(pause)
        pause = min(pause * _SLOWING, POLLS[1])
    links = [result.href for result in state.results if result.id_ == "result" and result.href]
    return urljoin(job, links[0]) if links else f"{job}/results/result"


def _is_gone(job: str) -> bool:
    try:
        _state(job)
    except Refused as error:
        return error.response is not None and error.response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
    return False


def _delete(job: str, address: Path) -> None:
    address.unlink()
    with suppress(requests.RequestException):  # the service will destroy it in time
        requests.delete(job, timeout=TIMEOUT, allow_redirects=False)


def ask(service: str, query: str, most_rows: int, folder: Path) -> Table:
    """The query's reply, which is kept in a folder of its own. If the service fails, the next call rejoins the job."""
    reply = folder / "reply.vot"
    address = folder / "job"
    if not reply.exists():
        if not address.exists() or _is_gone(address.read_text()):
            job = _submit(service, query, most_rows)
            folder.mkdir(parents=True, exist_ok=True)
            for stale in folder.iterdir():  # another job may give its rows in another order
                stale.unlink()
            address.write_text(job)
        job = address.read_text()
        try:
            download(_result_of(job), reply, check=lambda path: read_table(path, may_be_empty=True), what=_WHAT.lower())
        except Refused, KeyboardInterrupt:
            _delete(job, address)
            raise
        _delete(job, address)
    return read_table(reply, may_be_empty=True)

"""Partitions, Dask, and resuming."""

import gzip
import hashlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from helpers import assert_same

import starkin
from starkin.astrometry.sky import partition, store
from starkin.core.errors import require
from starkin.io.bulk import may_hold
from starkin.io.read import read_table
from starkin.io.region import Region
from starkin.io.write import write_table
from starkin.kernels.device import Device
from starkin.runs import cluster
from starkin.runs.cache import code_key
from starkin.runs.forks import Forks


@pytest.fixture(scope="module")
def wide():
    table = starkin.simulate("sky", stars=180_000, centre=(0, 50), clusters=4, seed=3)
    table.sort("source_id")
    return table


@pytest.fixture(scope="module")
def expected(wide):
    return starkin.search(wide)


@pytest.fixture(scope="module")
def bulk_files(wide, tmp_path_factory):
    """As the archive has them: gzipped ECSV with commas and null, named by HEALPix range, and their MD5s."""
    folder, pixel, sums = tmp_path_factory.mktemp("bulk"), wide["source_id"] >> 43, ""
    header = "# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n"
    header += "".join(f"# -\n#   name: {name}\n#   datatype: {wide[name].dtype}\n" for name in wide.colnames)
    for pixels in np.array_split(np.unique(pixel), 3):
        text = wide[np.isin(pixel, pixels)].to_pandas().to_csv(index=False, na_rep="null")
        name, data = f"GaiaSource_{pixels[0]:06}-{pixels[-1]:06}.csv.gz", gzip.compress((header + text).encode(), 1)
        (folder / name).write_bytes(data)
        sums += f"{hashlib.md5(data).hexdigest()}  {name}\n"
    (folder / "_MD5SUM.txt").write_text(sums)
    return folder


@pytest.fixture
def bulk(bulk_files, tmp_path, monkeypatch):
    monkeypatch.setattr(partition, "_PARTITION_STARS", 50_000)
    return shutil.copytree(bulk_files, tmp_path / "bulk")


def assert_expected(objects, members, expected):
    assert len(objects) == 4
    assert_same(objects, expected.objects, ["ra", "pmra", "n_members", "significance"])
    assert_same(members, expected.members, ["source_id", "probability"])


def test_partitions_give_the_same_tables_and_are_reused(bulk, expected, monkeypatch):
    found = starkin.search(bulk, workers=1)
    assert_expected(found.objects, found.members, expected)
    assert "Centres of chunks" in [axes.get_title() for axes in found.plot().axes]
    monkeypatch.setattr(partition, "read_piece", None)
    assert starkin.search(bulk, workers=1, method="kmeans").seeds["method"][0].startswith("gap")


def test_on_a_scheduler_that_loses_a_worker(bulk, expected, monkeypatch):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    ) as local:
        keep, kept = cluster.keep, []

        def keep_and_kill(path, result):
            keep(path, result)
            kept.append(path)
            if len(kept) == 8:
                os.kill(next(iter(local.workers.values())).pid, 9)

        monkeypatch.setattr(cluster, "keep", keep_and_kill)
        found = starkin.search(bulk, scheduler=local.scheduler_address)
    assert_expected(found.objects, found.members, expected)


def test_the_workers_are_asked_for_a_gpu_and_not_the_caller(bulk, monkeypatch):
    monkeypatch.setattr(Device, "check", lambda self, problems: require(len(problems) != 2, "both workers answered"))
    options = {"n_workers": 2, "processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, pytest.raises(starkin.InputError, match="both workers answered"):
        starkin.search(bulk, scheduler=local.scheduler_address, device="cuda")


def test_partitions_outlast_any_edit_but_the_readers(bulk, tmp_path, monkeypatch):
    def made(pattern):
        starkin.search(bulk, work=tmp_path / "work", workers=1, streams=False, physics=False)
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "work").rglob(pattern)}

    assert all(list(Path(starkin.__file__).parent.glob(pattern)) for pattern in partition.READER)
    partitions = made("*.npy")
    results = set((tmp_path / "work").rglob("by-*"))
    monkeypatch.setattr(store, "code_key", lambda *files: code_key(*files) if files else "edited")
    assert made("*.npy") == partitions and set((tmp_path / "work").rglob("by-*")).isdisjoint(results)
    monkeypatch.setattr(store, "code_key", lambda *files: "edited")
    assert made("*.npy").keys().isdisjoint(partitions)


def test_workers_leave_the_environment_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    before = dict(os.environ)
    with cluster.Cluster(2, None) as workers:
        assert workers.map(abs, [-1, -2], [tmp_path / "a", tmp_path / "b"], "") == [1, 2]
    assert dict(os.environ) == before


def test_resumes_after_a_kill(bulk, expected, tmp_path):
    command = [sys.executable, "-m", "starkin", "search", bulk, "-o", tmp_path / "out", "--workers", "2"]
    child = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    while child.poll() is None and not list(tmp_path.glob("cache/*/sky-*/*/2.*")):
        time.sleep(0.01)
    os.killpg(child.pid, 9)
    child.wait()
    assert "already done" in subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert_expected(
        read_table(tmp_path / "out/objects.parquet"), read_table(tmp_path / "out/members.parquet"), expected
    )


def test_ctrl_c_ends_quietly(bulk, tmp_path):
    command = [sys.executable, "-m", "starkin", "search", bulk, "-o", tmp_path / "out", "--workers", "2"]
    child = subprocess.Popen(
        command,
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while child.poll() is None and not list(tmp_path.glob("cache/*/sky-*/*.done")):
        time.sleep(0.01)
    os.killpg(child.pid, signal.SIGINT)
    error = child.communicate(timeout=60)[1]
    assert child.returncode == 130 and "Traceback" not in error and len(error) < 1000, error


def test_damaged_work_is_done_again(bulk, expected, tmp_path):
    starkin.search(bulk, workers=1)
    for pattern in "whole", "0.0.npy", "starts.0.npy", "*/2.0":
        store._open.cache_clear()
        (path,) = tmp_path.glob(f"cache/*/sky-*/{pattern}")
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        found = starkin.search(bulk, workers=1)
        assert_expected(found.objects, found.members, expected)


def test_resumes_after_a_full_disk(bulk, expected, monkeypatch):
    save, calls = np.save, []

    def filling(file, array):
        calls.append(save(file, array[: 10 if len(calls) == 5 else None]))
        if len(calls) == 6:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", filling)
    with pytest.raises(OSError, match="No space"):
        starkin.search(bulk, workers=1)
    found = starkin.search(bulk, workers=1)
    assert_expected(found.objects, found.members, expected)


def test_damage_changes_and_lack_of_space_are_noticed(bulk, monkeypatch):
    path = sorted(bulk.glob("Gaia*"))[1]
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(starkin.InputError, match=f"{path.name} is damaged"):
        starkin.search(bulk, workers=1)
    path.unlink()
    ledger = starkin.search(bulk, workers=1, method="kmeans").record.ledger
    assert ledger.rows_read < 150_000 and "1 of the 3 files" in ledger.notes[0]
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(9, 8, 1))
    with pytest.raises(starkin.InputError, match="GB free"):
        starkin.search(bulk, workers=1, where="pmra > 0")


def test_hats_and_regions(wide, tmp_path):
    for pixel in np.unique(wide["source_id"] >> 49):
        (folder := tmp_path / "hats/dataset/Norder=5/Dir=0").mkdir(parents=True, exist_ok=True)
        write_table(wide[wide["source_id"] >> 49 == pixel], folder / f"Npix={pixel}.parquet", "parquet")
    (tmp_path / "hats/partition_info.csv").write_text("Norder,Npix\n5,1\n")
    inside = Region.of("0,50,0.5").contains(wide["ra"], wide["dec"]).sum()
    for work in None, tmp_path / "work":
        assert starkin.search(tmp_path / "hats", region="0,50,0.5", work=work, workers=1).chunks[
            "n_stars"
        ].tolist() == [inside]
    assert not may_hold("GaiaSource_000000-003111.csv.gz", Region.of("200,-40,1"))


def test_a_small_field_does_not_start_dask(sky, tmp_path):
    write_table(sky, tmp_path / "a.parquet", "parquet")
    script = (
        f"import starkin, sys; starkin.search({str(tmp_path)!r}, workers=2); sys.exit('distributed' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_forked_workers_give_the_tables_of_one_thread(tmp_path):
    sky = starkin.simulate("sky", stars=70_000, clusters=3, seed=2)
    sky.write(tmp_path / "sky.parquet")
    options = "--workers", "2", "--no-streams", "--no-report", "--quiet"
    subprocess.run([sys.executable, "-m", "starkin", "search", "sky.parquet", "-o", "run", *options], cwd=tmp_path)
    forked = starkin.load(tmp_path / "run")
    alone = starkin.search(tmp_path / "sky.parquet", workers=1, streams=False)
    assert len(alone.objects) and len(alone.chunks) > 1
    assert_same(forked.objects, alone.objects)
    assert_same(forked.members, alone.members)


def share_or_die(shared, part):
    return shared[part] if part < len(shared) else os._exit(1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_killed_fork_is_an_error_and_leaves_no_process():
    with Forks("abc", 2) as forks:
        assert forks.map(share_or_die, [2, 0], "") == ["c", "a"]
        with pytest.raises(OSError, match="worker was killed"):
            forks.map(share_or_die, [0, 9], "")
    assert not [child for child in multiprocessing.active_children() if child.name.startswith("ForkProcess")]

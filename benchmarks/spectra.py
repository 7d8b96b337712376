"""Tagging from spectra: the default path beside the paper's, on the built-in model and on the Cannon's."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, command, run_sections, verdict

from starkin.mocks.spectra import SpectralModel

FOLDER = DATA / "chemistry/spectra"


def cannon_model(path):
    windows = {file.stem.lower(): np.loadtxt(file) for file in sorted(FOLDER.glob("windows_dr12/*.filt"))}
    model = SpectralModel.compose(np.loadtxt(FOLDER / "cannon/trained_apokasc_gc_ind_feh_fix.txt"), windows)
    labels, offsets = zip(*model.offsets.items())
    np.savez(path, terms=model.terms, coefficients=model.coefficients, labels=labels, offsets=offsets)
    return path


def tagged(folder, *options):
    seconds, gigabytes = command("tag", folder / "mock.parquet", "-o", folder / "run", "--overwrite", *options)
    command("score", folder / "run", "--truth", folder / "mock.parquet", "-o", folder / "score", "--overwrite")
    return json.loads((folder / "score/run.json").read_text())["recovery_fraction"], seconds, gigabytes


def recoveries():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for what, model in ("built-in", []), ("Cannon", ["--model", cannon_model(folder / "cannon.npz")]):
            for masked, target in (0, 0.6), (0.05, 0.5):
                command(
                    "simulate",
                    "spectra",
                    "-o",
                    folder / "mock.parquet",
                    "--overwrite",
                    "--seed",
                    41,
                    "--masked",
                    masked,
                    *model,
                )
                (ours, seconds, gigabytes), paper = tagged(folder), tagged(folder, "--method", "dbscan")[0]
                figure = f"{ours:.3f} (the paper's path {paper:.3f}), in {seconds:.0f} s and {gigabytes:.1f} GB"
                verdict(
                    f"50,000 spectra, {what} model, {masked:.0%} masked",
                    figure,
                    f"{target}, 60 s",
                    ours >= target and seconds < 60,
                )


def memory():
    with tempfile.TemporaryDirectory() as name:
        command("simulate", "spectra", "-o", Path(name, "mock.parquet"), "--stars", 200_000)
        ours, seconds, gigabytes = tagged(Path(name))
        verdict("200,000 spectra", f"{gigabytes:.2f} GB, {seconds:.0f} s, recovery {ours:.3f}", "3 GB", gigabytes < 3)


if __name__ == "__main__":
    run_sections(recovery=recoveries, memory=memory)

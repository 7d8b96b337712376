"""The simulate commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from starkin.cli import options as o

app = Typer(no_args_is_help=True, help="Write a mock, with its truth in the column true_group.")

File = Annotated[Path, Option("--output", "-o", help="The file to write.", show_default=False)]
Format = Annotated[str | None, Option(help="parquet, fits, ecsv, csv or votable.", show_default="by the file's name")]
Stars = Annotated[int | None, Option(help="How many stars.", show_default="50000")]
Volume = Annotated[float | None, Option(help="Of the survey, in kpc³.", show_default="300")]
Slope = Annotated[float | None, Option(help="Of the cluster mass function.", show_default="2.1")]
Sampling = Annotated[
    str | None, Option(help="floor (the paper's), poisson, or alone (no clusters).", show_default="floor")
]
Centres = Annotated[str | None, Option(help="distinct, or shared (the paper's pool).", show_default="distinct")]
Giants = Annotated[Path | None, Option(help="A table of abundances to take centres from.", show_default="built in")]


def _write(kind: str, options: dict[str, Any]) -> None:
    from starkin.api.simulate import write_mock

    stars = write_mock(kind, options["output"], options["format"], options["overwrite"], **o.keywords(options))
    print(f"Wrote {stars:,} stars to {options['output']}.")


# fmt: off
@app.command()
def sky(
    output: File,
    stars: Annotated[int | None, Option(help="How many stars.", show_default="40000, or what --radius holds")] = None,
    centre: Annotated[str | None, Option(help="RA,DEC in degrees.", show_default="100,-35")] = None,
    radius: Annotated[float | None, Option(help="Degrees; 180 is the whole sky.",
                                           show_default="what holds --stars")] = None,
    clusters: Annotated[int | None, Option(help="Planted clusters and dwarfs.",
                                           show_default="6, or 1 in 200000 stars")] = None,
    streams: Annotated[int, Option(help="Planted streams.")] = 0,
    seed: o.Seed = 0, workers: o.Workers = None, format: Format = None, overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
) -> None:
    """A Gaia-like cone with planted objects."""
    _write("sky", locals() | {"centre": o.numbers(centre, "--centre")})


@app.command()
def survey(
    output: File, stars: Stars = None, volume: Volume = None, slope: Slope = None, sampling: Sampling = None,
    centres: Centres = None, giants: Giants = None,
    spreads: Annotated[str, Option(help="Errors: conservative, optimistic or theoretical.")] = "optimistic",
    intrinsic: Annotated[float, Option(help="True scatter within a cluster, in dex.")] = 0,
    error_scatter: Annotated[float, Option(help="Scatter in the log of each star's errors.")] = 0,
    migration: Annotated[float, Option(help="Radial migration, in kpc.")] = 0,
    scale_length: Annotated[float | None, Option(help="Of the disc, in kpc.", show_default="flat")] = None,
    selection: Annotated[float | None, Option(help="Width about the Sun's radius, in kpc.",
                                              show_default="none")] = None,
    seed: o.Seed = 0, workers: o.Workers = None, format: Format = None, overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
) -> None:
    """The abundances of dispersed birth clusters (Price-Jones & Bovy 2019)."""
    _write("survey", locals())


@app.command()
def spectra(
    output: File, stars: Stars = None, volume: Volume = None, slope: Slope = None, sampling: Sampling = None,
    centres: Centres = None, giants: Giants = None,
    noise: Annotated[float, Option(help="In each pixel, as a share of the continuum.")] = 0.01,
    masked: Annotated[float, Option(help="The share of pixels that are masked.")] = 0,
    same_photosphere: Annotated[bool, Option("--same-photosphere", help="One Teff and log g for all.")] = False,
    model: Annotated[Path | None, Option(help="Your own coefficients, as .npz.", show_default="built in")] = None,
    seed: o.Seed = 0, workers: o.Workers = None, format: Format = None, overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
) -> None:
    """The same clusters as spectra on APOGEE's 7,214 pixels."""
    _write("spectra", locals())
# fmt: on

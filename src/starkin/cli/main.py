"""The commands. Each passes its options to the function of the same name."""

import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from starkin.cli import options as o
from starkin.cli.simulate import app as simulate
from starkin.tables.errors import InputError

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, Option("--version", help="Print the version.")] = False) -> None:
    """Find the stars that were born together, from Gaia's astrometry or a survey's chemistry."""
    if version:
        from importlib import metadata

        print(f"starkin {metadata.version('starkin')}")
        raise Exit


# fmt: off
@app.command()
def demo(
    output: o.Output = Path("demo"), seed: o.Seed = 0, workers: o.Workers = None, format: o.Format = "parquet",
    overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Simulate a patch of sky and a survey, run search and tag, and print found against planted."""
    o.run("demo", locals())


@app.command()
def search(
    inputs: Annotated[list[Path], Argument(help="Tables of Gaia-like astrometry.")],
    output: o.Output,
    method: Annotated[str, Option(help="likelihood, or kmeans (Gökçen et al. 2024).")] = "likelihood",
    known: o.Known = None,
    target: Annotated[str | None, Option(help="Fit one object, however weak: NAME or RA,DEC[,PMRA,PMDEC].")] = None,
    fdr: o.Fdr = 0.05, column: o.Column = None, where: o.Where = None, seed: o.Seed = 0, workers: o.Workers = None,
    format: o.Format = "parquet", overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Find clusters and dwarf galaxies in Gaia's astrometry."""
    o.run("search", locals())


@app.command()
def tag(
    input: Annotated[Path, Argument(help="A table of abundances or of spectra, or a folder of apStar files.")],
    output: o.Output,
    method: Annotated[str, Option(help="mixture, or dbscan (Price-Jones & Bovy 2019).")] = "mixture",
    elements: o.Elements = None, known: o.Known = None, calibrators: o.Calibrators = None,
    all_stars: o.AllStars = False,
    epsilon: Annotated[float | None, Option(help="dbscan: a fraction of the median distance.", show_default="swept")] = None,
    min_samples: Annotated[int, Option(help="dbscan: the points that make a core.")] = 3,
    catalogue: Annotated[Path | None, Option(help="Teff and log g for a folder of spectra.")] = None,
    components: Annotated[int, Option(help="dbscan on spectra: principal components; 0 for whole residuals.")] = 30,
    masks: Annotated[str, Option(help="dbscan on spectra: interpolate, pairwise or common.")] = "interpolate",
    fit_metallicity: Annotated[bool, Option("--fit-metallicity", help="dbscan on spectra: fit iron too.")] = False,
    fdr: o.Fdr = 0.05, column: o.Column = None, where: o.Where = None, seed: o.Seed = 0, workers: o.Workers = None,
    format: o.Format = "parquet", overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Find birth clusters in a survey's chemistry."""
    o.run("tag", locals())


@app.command()
def siblings(
    survey: Annotated[Path, Argument(help="A table of abundances.")],
    of: Annotated[str, Option(help="A table of stars, identifiers joined by commas, or the folder of a run.")],
    output: o.Output,
    object: Annotated[str | None, Option(help="One object of that run, or one cluster of that table.")] = None,
    elements: o.Elements = None, calibrators: o.Calibrators = None, all_stars: o.AllStars = False,
    column: o.Column = None, where: o.Where = None, seed: o.Seed = 0, workers: o.Workers = None,
    format: o.Format = "parquet", overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Rank a survey's stars by how likely each was born with the given ones."""
    o.run("siblings", locals())


@app.command()
def score(
    run: Annotated[Path, Argument(help="The folder of a search or a tagging.")],
    truth: Annotated[Path, Option(help="A mock with true_group, or a list of members with cluster.")],
    larger_than: Annotated[int, Option(help="Score the true clusters with more members than this.")] = 15,
    output: o.MaybeOutput = None, column: o.Column = None, where: o.Where = None, seed: o.Seed = 0,
    format: o.Format = "parquet", overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Score a run against known membership."""
    o.run("score", locals())


@app.command()
def inject(
    inputs: Annotated[list[Path], Argument(help="Tables of astrometry, or one of abundances.")],
    output: o.Output,
    method: Annotated[str | None, Option(help="A method of search or of tag.", show_default="the default one")] = None,
    members: Annotated[str | None, Option(help="Numbers of members, as in 10,20,40.")] = None,
    distances: Annotated[str | None, Option(help="In kpc.", show_default="0.7,1.5,3,6")] = None,
    radii: Annotated[str | None, Option(help="Half-number radii in pc.", show_default="1.5,3,6")] = None,
    shape: Annotated[str, Option(help="plummer, king, elongated, tails, or stream.")] = "plummer",
    trials: Annotated[int | None, Option(help="Objects of each kind.", show_default="5; 20 in a survey")] = None,
    elements: o.Elements = None, calibrators: o.Calibrators = None, all_stars: o.AllStars = False,
    fdr: o.Fdr = 0.05, column: o.Column = None, where: o.Where = None, seed: o.Seed = 0, workers: o.Workers = None,
    format: o.Format = "parquet", overwrite: o.Overwrite = False, no_report: o.NoReport = False, quiet: o.Quiet = False,
) -> None:
    """Plant objects in real data, and measure what search or tag would have found."""
    o.run("inject", locals() | {"members": o.numbers(members, "--members", int),
          "distances": o.numbers(distances, "--distances"), "radii": o.numbers(radii, "--radii")})
# fmt: on


app.add_typer(simulate, name="simulate")


def run() -> None:
    logging.getLogger("starkin").addHandler(logging.StreamHandler(sys.stderr))
    try:
        app()
    except (InputError, OSError) as error:
        print(f"starkin: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)

"""k-means and DBSCAN beside scikit-learn and FAISS, on one core each."""

import os
import re
import subprocess
import sys
import tempfile

import faiss
import numpy as np
from common import process, real_motions, run_sections, timed, verdict
from sklearn.cluster import DBSCAN, KMeans
from threadpoolctl import threadpool_limits

import starkin
from starkin.chemistry.dbscan import median_distance, point_grouper, sweep


def abundances(stars):
    table = starkin.simulate("survey", stars=stars, seed=41)
    return np.column_stack([np.asarray(table[name]) for name in table.colnames if name.endswith("_h")])


@threadpool_limits.wrap(1)
def kmeans():
    points = real_motions(48_000)
    for k in 250, 600:
        start = points[np.random.default_rng(0).choice(len(points), k, replace=False)]

        def theirs(kind, k=k, start=start):
            return KMeans(k, init=start.astype(kind), n_init=1, max_iter=25, tol=0).fit(points.astype(kind))

        ours, (_, labels) = timed(lambda k=k, start=start: starkin.kmeans(points, k, start=start), 9)
        double, model = timed(lambda: theirs("f8"), 3)
        single = timed(lambda: theirs("f4"), 3)[0]
        other = timed(
            lambda k=k: faiss.Kmeans(2, k, niter=25, max_points_per_centroid=10**6).train(points.astype("f4")), 2
        )[0]
        ratio, same = min(double, single, other) / ours, (labels == model.labels_).all()
        figure = (
            f"{ratio:.0f}x: {1000 * ours:.1f} ms; scikit-learn {min(single, double):.2f} "
            f"s; FAISS {other:.2f} s; same labels: {same}"
        )
        verdict(f"k-means, k = {k}", figure, "20x", ratio >= 20 and same)


@threadpool_limits.wrap(1)
def dbscan():
    for stars, target in (50_000, 50), (200_000, 100):
        points = abundances(stars)
        eps = sweep(point_grouper(points, 3, None), None).epsilon
        ours, labels = timed(lambda points=points, eps=eps: starkin.dbscan(points, eps, workers=1), 5)
        both = timed(lambda points=points, eps=eps: starkin.dbscan(points, eps), 5)[0]
        theirs, model = timed(lambda points=points, eps=eps: DBSCAN(eps, min_samples=3).fit(points))
        core = model.core_sample_indices_
        same = (labels[core] == model.labels_[core]).all() and ((labels < 0) == (model.labels_ < 0)).all()
        figure = (
            f"{theirs / ours:.0f}x: {ours:.3f} s ({both:.3f} s on all cores); "
            f"scikit-learn {theirs:.1f} s; same cores and noise: {same}"
        )
        verdict(
            f"DBSCAN, {stars:,} stars, at the sweep's epsilon", figure, f"{target}x", theirs / ours >= target and same
        )
    points = abundances(50_000)
    seconds, result = timed(lambda: sweep(point_grouper(points, 3, None), None), 2)
    verdict("The sweep on 50,000 stars", f"{seconds:.2f} s for {len(result.epsilons)} values", "2 s", seconds < 2)


def memory():
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/points.npy", points := abundances(1_000_000))
        for fraction in 0.1, 1000:
            script = (
                f"import numpy, starkin; starkin.dbscan(numpy.load({path!r}), {fraction * median_distance(points)})"
            )
            seconds, gigabytes = process("-c", script)
            verdict(
                f"DBSCAN, a million stars, epsilon {fraction} of the median",
                f"{gigabytes:.2f} GB, {seconds:.1f} s",
                "2 GB",
                gigabytes < 2,
            )


def vectors():
    """Numba shows the machine code only of what it has just compiled."""
    script = (
        "import numpy, starkin; from starkin.kernels import lloyd, density_links as d; p = numpy.random.rand(99, 2);"
        "starkin.kmeans(p, 3); starkin.dbscan(p, 0.1); print(*lloyd._assign.inspect_asm().values(), "
        "'NEXT', *d.find_links.inspect_asm().values())"
    )
    with tempfile.TemporaryDirectory() as folder:
        code = subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": folder}, text=True
        )
    for name, part in zip(("k-means", "DBSCAN"), code.split("NEXT")):
        verdict(
            f"Packed arithmetic instructions in {name}",
            len(re.findall(r"\bv?(?:mul|sub|fmadd\d*)p[sd]\b|\bf(?:mul|mla)\s+v\d", part)),
        )


if __name__ == "__main__":
    run_sections(kmeans=kmeans, dbscan=dbscan, memory=memory, vectors=vectors)

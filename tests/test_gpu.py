"""The GPU's kernels against the CPU's, in Numba's simulator, which must be chosen before Numba is imported."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import starkin


def compare():
    from starkin.astrometry.inference.scene import Scene
    from starkin.astrometry.seeds.anchors import Anchors
    from starkin.astrometry.sky.patch import Patch
    from starkin.core import sphere
    from starkin.io.columns import Columns
    from starkin.io.ledger import Ledger
    from starkin.io.stars import read_stars
    from starkin.kernels import gpu
    from starkin.kernels.device import CPU, Device

    gpu.THREADS, rng, cuda = 6, np.random.default_rng(0), Device("cuda")
    # Sizes that leave threads and whole blocks idle, a fast star, and two centres in one place.
    chunks = [rng.normal(size=(2, size)).astype("f4") for size in (9, 31, 24)]
    chunks[1][:, -1] = 5000, -8000
    problems = [(1, [0, 1, 30]), (0, range(7)), (1, [4, 4, 5, 6]), (2, [3])]
    ours, theirs = ([(at, chunks[at].T[list(on)].astype(float)) for at, on in problems] for _ in range(2))
    for a, b, one, other in zip(cuda.lloyd(chunks, ours, 2), CPU.lloyd(chunks, theirs, 2), ours, theirs, strict=True):
        np.testing.assert_equal(a, b)
        np.testing.assert_allclose(one[1], other[1])
    stars = read_stars(Columns.read(starkin.simulate("sky", stars=300, clusters=2)), Ledger())
    patch = Patch.of(stars, sphere.direction(100, -35))
    scene = Scene(patch)
    scores = [
        Anchors(patch, scene.density / scene.total, device).score(np.arange(0, 30, 5))[0] for device in (cuda, CPU)
    ]
    np.testing.assert_allclose(*scores, atol=2e-3)
    assert np.ptp(scores[0]) > 1


def test_simulator_agrees_with_the_cpu():
    subprocess.run([sys.executable, __file__], check=True, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"})


def test_the_real_compiler_makes_ptx(monkeypatch):
    pytest.importorskip("numba_cuda", reason="needs the extra 'cuda'")
    from numba import boolean, cuda, float32, float64, int16, int64

    from starkin.kernels import gpu

    # Device functions are compiled for the GPU at hand, so the compiler is told of one.
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    signatures = {
        gpu._assign: (float32[::1], int64[:, ::1], float64[:, ::1], float64[:, ::1], int16[::1], boolean),
        gpu._move: (float64[:, ::1], float64[:, ::1]),
    }
    for kernel, signature in signatures.items():
        assert ".entry" in cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))[0]
    scan = (float32[:, ::1], int64[::1], float32[:, :, ::1], float32[:, ::1], float32[::1], float32[:, ::1])
    assert ".entry" in cuda.compile_ptx(gpu._scan.py_func, scan, cc=(9, 0))[0]


def test_without_a_gpu_the_error_is_clear(sky):
    from numba import cuda

    if cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(starkin.InputError, match="no NVIDIA GPU"):
        starkin.search(sky, device="cuda")


if __name__ == "__main__":
    compare()

import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import leastwise
from leastwise.runtime import blas

# NumPy's wheels carry a BLAS with 64-bit integers, which stands in for that of such a SciPy.
REDECLARE = """
import ctypes, sys, scipy
from unittest import mock
from scipy.linalg import cython_blas, cython_lapack
library, signature = ctypes.CDLL(sys.argv[1]), b"void (char *, char *, int64_t *)"
new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
for module, names in [(cython_blas, "dsyrk dtrsm dtrsv"), (cython_lapack, "dpotrf dpotrs dpocon")]:
    for name in names.split():
        module.__pyx_capi__[name] = new(ctypes.cast(library[f"scipy_{name}_64_"], ctypes.c_void_p), signature, None)
with mock.patch.dict(scipy.show_config("dicts")["Build Dependencies"]["blas"], {"cython blas ilp64": True}):
    import leastwise.runtime.blas
"""
SOLVE = """
import numpy as np
from leastwise.runtime.blas import INTEGER
from leastwise.solvers.elastic_net import cholesky
from leastwise.solvers.direct.shifted import ShiftedSystem
rows = np.random.default_rng(0).normal(size=(200, 50))
gram, truth = rows.T @ rows, np.arange(50.0)
solution, doubtful = ShiftedSystem(gram, gram.diagonal()).solve((gram @ truth)[None], np.zeros(1))
assert np.allclose(solution[:, 0], truth) and not doubtful.any()
vector = gram @ truth
cholesky.solve(np.linalg.cholesky(gram).T.copy(), 50, vector)
assert np.allclose(vector, truth)
print(INTEGER, len(cholesky.solve.stats.cache_hits))
"""


def test_a_64_bit_blas_solves_correctly_and_shares_no_compiled_code(tmp_path):
    wide = [library["filepath"] for library in threadpool_info() if "scipy_openblas64_" in library["filepath"]]
    if not wide or np.int32 != blas.INTEGER:
        pytest.skip("needs the BLAS libraries of NumPy's and SciPy's wheels")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.path.dirname(leastwise.__path__[0])}
    for code, expected in [(SOLVE, "int32 0"), (REDECLARE + SOLVE, "int64 0"), (SOLVE, "int32 1")]:
        done = subprocess.run([sys.executable, "-c", code, wide[0]], env=environment, capture_output=True, text=True)
        assert done.stdout.strip() == expected, done.stderr

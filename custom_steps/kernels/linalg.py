"""Small dense matrices, stored flat and by rows. A failure gives NaN."""

import math

from custom_steps.kernels.frames import Reals
from custom_steps.kernels.jit import kernel, vectorised


@kernel
def cholesky_stack(out: Reals, n: int, matrices: Reals) -> None:
    """Lower Cholesky factors. `out` may be `matrices` itself."""
    for start in range(0, out.size, n * n):
        for i in range(n):
            row = start + i * n
            for j in range(i + 1):
                other = start + j * n
                rest = matrices[row + j]
                for k in range(j):
                    rest -= out[row + k] * out[other + k]
                if j < i:
                    out[row + j] = rest / out[other + j]
                else:
                    out[row + j] = math.sqrt(rest) if rest > 0 else math.nan
            for j in range(i + 1, n):
                out[row + j] = 0.0


@kernel
def inverse_stack(out: Reals, n: int, matrices: Reals) -> None:
    """Inverses by Gauss-Jordan elimination with pivoting. Overwrites `matrices`."""
    for start in range(0, out.size, n * n):
        a, inverse = matrices[start : start + n * n], out[start : start + n * n]
        for k in range(n * n):
            inverse[k] = k % (n + 1) == 0
        for j in range(n):
            pivot = j
            for i in range(j + 1, n):
                if abs(a[i * n + j]) > abs(a[pivot * n + j]):
                    pivot = i
            scale = 1 / a[pivot * n + j] if a[pivot * n + j] != 0 else math.nan
            for m in (a, inverse):
                for k in range(n):
                    m[pivot * n + k], m[j * n + k] = m[j * n + k], m[pivot * n + k] * scale
            for i in range(n):
                multiple = a[i * n + j]
                if i != j:
                    for k in range(n):
                        a[i * n + k] -= multiple * a[j * n + k]
                        inverse[i * n + k] -= multiple * inverse[j * n + k]


@vectorised
def whiten(out: Reals, factor: Reals, vector: Reals) -> float:
    """Solve with a lower triangular factor, and return the solution's squared length."""
    n, squares = out.size, 0.0
    for i in range(n):
        row, rest = factor[i * n :], vector[i]
        for j in range(i):
            rest -= row[j] * out[j]
        out[i] = rest / row[i]
        squares += out[i] ** 2
    return squares

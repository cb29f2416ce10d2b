"""Small dense matrices, stored flat and by rows. A failure gives NaN."""

import math

from custom_steps.kernels import loop
from custom_steps.kernels.frames import Reals
from custom_steps.kernels.jit import inlined, kernel, vectorised


@inlined
def _subtract_multiple(out: Reals, multiple: float, values: Reals, count: int) -> None:
    for k in range(count):
        out[k] -= multiple * values[k]


@vectorised
def cholesky_stack(out: Reals, n: int, matrices: Reals) -> None:
    """Lower Cholesky factors. `out` may be `matrices` itself."""
    for start in range(0, out.size, n * n):
        for i in range(n):
            row = out[start + i * n :]
            for j in range(i + 1):
                other, known = out[start + j * n :], 0.0
                for k in range(j):
                    known += row[k] * other[k]
                rest = matrices[start + i * n + j] - known
                row[j] = rest / other[j] if j < i else math.sqrt(rest) if rest > 0 else math.nan
            for j in range(i + 1, n):
                row[j] = 0.0


@kernel
def cholesky_adjoint(out: Reals, n: int, factors: Reals, adjoints: Reals) -> None:
    """The derivative in the matrices, from that in their factors, which is overwritten."""
    for start in range(0, out.size, n * n):
        for i in range(n - 1, -1, -1):
            for j in range(i, -1, -1):
                row, other = start + i * n, start + j * n
                rest = adjoints[row + j] / factors[other + j] * (0.5 if i == j else 1.0)
                out[row + j] = rest
                if j < i:
                    adjoints[other + j] -= rest * factors[row + j]
                _subtract_multiple(adjoints[row:], rest, factors[other:], j)
                _subtract_multiple(adjoints[other:], rest, factors[row:], j)


@kernel
def lower_inverse_stack(out: Reals, n: int, matrices: Reals) -> None:
    """Inverses of lower triangular matrices."""
    for start in range(0, out.size, n * n):
        for i in range(n):
            row, given = out[start + i * n :], matrices[start + i * n :]
            for k in range(n):
                row[k] = 0.0
            row[i] = scale = 1 / given[i] if given[i] != 0 else math.nan
            for j in range(i):
                _subtract_multiple(row, scale * given[j], out[start + j * n :], j + 1)


@vectorised
def inverse_adjoint(out: Reals, n: int, inverses: Reals, adjoints: Reals) -> None:
    """The derivative in some matrices, from that in their inverses. `out` starts at zero."""
    for start in range(0, out.size, n * n):
        for i in range(n):
            product = out[start + i * n :]
            for j in range(n):
                _subtract_multiple(
                    product, inverses[start + j * n + i], adjoints[start + j * n :], n
                )
        for i in range(n):
            product, scratch = out[start + i * n :], adjoints[start:]
            for j in range(n):
                row, total = inverses[start + j * n :], 0.0
                for k in range(n):
                    total += product[k] * row[k]
                scratch[j] = total
            for j in range(n):
                product[j] = scratch[j]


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


@kernel
def identity(out: Reals, n: int, values: Reals) -> None:
    loop.copy(out, values)


@kernel
def identity_adjoint(out: Reals, n: int, values: Reals, adjoints: Reals) -> None:
    loop.copy(out, adjoints)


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

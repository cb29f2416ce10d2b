"""Arithmetic exactly as it is written. Elsewhere the compiler may reorder it, or fuse two steps."""

import math

import numpy as np

from custom_steps.kernels.jit import kernel, strict


@strict
def plus(a: float, b: float) -> float:
    return a + b


@strict
def minus(a: float, b: float) -> float:
    return a - b


@strict
def times(a: float, b: float) -> float:
    return a * b


@strict
def over(a: float, b: float) -> float:
    return a / b


@strict
def root(x: float) -> float:
    return math.sqrt(x)


@kernel
def raised(base: float, exponent: float) -> float:
    # Otherwise the compiler may turn the square of a NaN root into a whole power.
    is_root = base < 0 and math.isfinite(base) and exponent != np.floor(exponent)
    return math.nan if is_root else base**exponent


@kernel
def log2(x: float) -> float:
    return np.log2(x)


@kernel
def log10(x: float) -> float:
    return np.log10(x)


@kernel
def floordiv(a: float, b: float) -> float:
    return a // b if b != 0 else a / b


@kernel
def mod(a: float, b: float) -> float:
    return a % b if b != 0 else math.nan

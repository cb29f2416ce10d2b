"""The names that generated code can use."""

# ruff: noqa: F401
import math

import numpy as np
from numba import float64, int8, int32, int64, uint8, uint16, uint32, uint64

from custom_steps.kernels import (
    covariance,
    curvature,
    discrete,
    draws,
    families,
    faults,
    labels,
    laplace,
    lattice,
    leaps,
    linalg,
    literal,
    loop,
    metropolis,
    network,
    newton,
    newton_sites,
    packing,
    polya_gamma,
    probation,
    random,
    simd,
    slicing,
    sparse,
    special,
)
from custom_steps.kernels.frames import array, call, generator, pointer, real, select

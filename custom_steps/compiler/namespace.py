"""The names that generated code can use."""

# ruff: noqa: F401
import math

import numpy as np
from numba import float64, int8, int32, int64, uint8, uint16, uint32, uint64

from custom_steps.kernels import (
    dense,
    discrete,
    draws,
    families,
    faults,
    hamiltonian,
    independence,
    labels,
    lattice,
    linalg,
    literal,
    loop,
    low_rank,
    metric,
    metropolis,
    network,
    newton,
    packing,
    polya_gamma,
    random,
    scheduling,
    simd,
    slicing,
    sparse,
    special,
    tempering,
)
from custom_steps.kernels.frames import array, call, generator, pointer, real, record, select

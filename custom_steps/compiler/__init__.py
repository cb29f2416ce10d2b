"""From expressions to routines: generated Numba code, bound to one chain's memory."""

"""numba types for SIMD registers, so that one formula serves one automaton or many at once."""

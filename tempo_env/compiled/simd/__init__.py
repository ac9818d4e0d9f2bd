"""numba types for SIMD registers, so that one formula serves one automaton or many at once.

lanes        the type, its operators, `where` and `cast`
memory       lanes to and from arrays
groups       records stored so that a field of sixteen of them is one load
branches     scalar code for the lanes that need it
registers    float32 arrays as rows of lanes, for the networks
activations  exp, logistic and tanh
"""

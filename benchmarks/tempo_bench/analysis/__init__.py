"""Tools that show how a network does its job. They return numbers; `plots` draws those."""

from tempo_bench.analysis import plots, stimuli
from tempo_bench.analysis.access import Unavailable
from tempo_bench.analysis.activity import activity, respond
from tempo_bench.analysis.comparison import compare
from tempo_bench.analysis.correlograms import cross_correlogram
from tempo_bench.analysis.dynamics import attractors, fixed_points, lyapunov
from tempo_bench.analysis.episodes import laps_of
from tempo_bench.analysis.lesions import Lesion, lesion, lesion_sweep
from tempo_bench.analysis.pb import neighbourhood_preservation, pb_space
from tempo_bench.analysis.phase import phase_space, switch_transients
from tempo_bench.analysis.probes import linear_probe, probe
from tempo_bench.analysis.similarity import dynamic_modes, dynamical_distance, linear_cka
from tempo_bench.analysis.systems import closed_loop, driven, visited_states

__all__ = [
    "Lesion",
    "Unavailable",
    "activity",
    "attractors",
    "closed_loop",
    "compare",
    "cross_correlogram",
    "driven",
    "dynamic_modes",
    "dynamical_distance",
    "fixed_points",
    "laps_of",
    "lesion",
    "lesion_sweep",
    "linear_cka",
    "linear_probe",
    "lyapunov",
    "neighbourhood_preservation",
    "pb_space",
    "phase_space",
    "plots",
    "probe",
    "respond",
    "stimuli",
    "switch_transients",
    "visited_states",
]

"""Run the benchmarks whose names hold one of the given words, or all of them. Each checks its own answers."""

import sys

import clouds
import maps
from timing import INPUTS

BENCHMARKS = (clouds.measure_small, clouds.measure_large, clouds.segment, maps.monaco, maps.map_growth, maps.dock)

(INPUTS / "last").mkdir(parents=True, exist_ok=True)
for benchmark in BENCHMARKS:
    if any(word in benchmark.__name__ for word in sys.argv[1:] or [""]):
        for name, figures in benchmark():
            print(f"{name:42} {figures}", flush=True)

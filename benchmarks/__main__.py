"""Measure every target: python -m benchmarks"""

import subprocess
import sys

TARGETS = {
    "The LTA search: 120x dynamax at N = 100, and 400x at N = 1000": ["lta"],
    "Against 0.1.0: lta 2x, gmm 3x, the bootstrap 4x, gaps 10x and the others 5x": ["release"],
    "The search reaches the best optimum as often as one without short cuts": ["quality"],
    "One wave: a search beside mclust": ["profiles"],
    "Transition models: 300x depmixS4 with covariates, 100x OpenMx with a trait": ["transitions"],
    "Tied scores: at most 3x the plain fits": ["ties"],
    "Trees: 1000x partykit at every N of the design": ["trees 1000 2000 5000 10000 20000"],
    "Forests: 200x partykit's cforest": ["forests peer"],
    "Personal times: 100x OpenMx, in time that is linear in persons": ["growth"],
    "Two cores: 1.8x one, for a study and for a large fit": ["pipeline workers", "fits cores"],
    "Waiting: --help within 0.3 s, a first fit within 20 s, and Ctrl-C within 1 s": [
        "fits commands compiling stop"
    ],
    "Ten times the rows or replications: at most 12x the time and memory": [
        "fits rows reports steps",
        "trees 100000 million",
        "forests persons",
        "pipeline running reading",
    ],
}

if __name__ == "__main__":
    for target, runs in TARGETS.items():
        print(f"\n{target}", flush=True)
        for run in runs:  # A process each, since some confine themselves to one core.
            subprocess.run([sys.executable, "-m", *f"benchmarks.{run}".split()], check=True)

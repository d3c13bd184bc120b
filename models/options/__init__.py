"""Each model's options, declared once for Python, the command line and study files.

A class's docstring is the help of all three. Nothing heavy is imported, so `--help` is quick.
"""

from .base import Options, Sampling, described, takes
from .effort import MAX_CLASSES, MAX_DRAWS, MAX_STARTS, Effort
from .growth import GmmOptions, GrowthOptions
from .lta import ChainOptions, LtaOptions
from .trees import TreeOptions

__all__ = [
    "MAX_CLASSES",
    "MAX_DRAWS",
    "MAX_STARTS",
    "ChainOptions",
    "Effort",
    "GmmOptions",
    "GrowthOptions",
    "LtaOptions",
    "Options",
    "Sampling",
    "TreeOptions",
    "described",
    "takes",
]

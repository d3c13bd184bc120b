"""Sum persons' values (wave, person) into the moments that `core.py` describes."""

from ..arrays import Floats, Ints
from ..jit import lean_kernel
from ..linalg import add_moments, add_weighted_moments

SHORT = 8  # persons who are quicker to add one by one


@lean_kernel
def pattern_moments(y: Floats, weights: Floats, starts: Ints, out: Floats) -> None:
    """Add to one group's moments those of `y` (wave, person), whose patterns begin at `starts`.

    `weights` is empty if all persons count alike.
    """
    for pattern in range(len(out)):
        if len(weights):
            add_weighted_moments(y, weights, starts[pattern], starts[pattern + 1], out[pattern])
        else:
            add_moments(y, starts[pattern], starts[pattern + 1], out[pattern])


@lean_kernel
def group_moments(y: Floats, weights: Floats, patterns: Ints, bounds: Ints, out: Floats) -> None:
    """Add to the moments of groups that begin at `bounds`, whose patterns come in any order."""
    for group in range(len(out)):
        low = bounds[group]
        while low < bounds[group + 1]:
            high, plain = low, True
            while high < bounds[group + 1] and patterns[high] == patterns[low]:
                plain &= weights[high] == 1.0
                high += 1
            if plain and high - low > SHORT:
                add_moments(y, low, high, out[group, patterns[low]])
            else:
                add_weighted_moments(y, weights, low, high, out[group, patterns[low]])
            low = high

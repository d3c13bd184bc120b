"""The random streams of a replication."""

import hashlib
import json
from typing import Any

import numpy as np

from .tables import Table


def digest(value: Any) -> int:
    """Hash JSON data to 63 bits, whatever the order of its keys and whether 1 is written 1.0."""
    # Adding zero turns -0.0 into 0.0.
    plain = json.loads(json.dumps(value), parse_int=float, parse_float=lambda x: float(x) + 0.0)
    text = json.dumps(plain, sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def stream_of(population: Table) -> int:
    """Identify a population by its values.

    Defaults are left out, so a key that a kind gains later leaves the streams as they were.
    """
    return digest(population.model_dump(mode="json", exclude_defaults=True))


def generators(seed: int, stream: int, replication: int) -> list[np.random.Generator]:
    """Return one generator for the replication's data and another for its analysis."""
    return [
        np.random.Generator(
            np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(stream, replication, use)))
        )
        for use in range(2)
    ]

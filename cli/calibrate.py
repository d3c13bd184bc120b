"""`latentcube calibrate`: the coefficients of the rule for the number of classes."""

import json
from pathlib import Path


def calibrate(cube: Path, /) -> None:
    """Fit the rule for the number of classes to a cube, and print it as JSON.

    Args:
        cube: The cube of the study enumeration, or of another of its kind.
    """
    from ..pipeline.calibration import calibrate

    print(json.dumps(calibrate(cube), indent=2))

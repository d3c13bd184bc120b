"""Workers on a SLURM cluster: jobs of their own, or tasks inside the driver's allocation."""

from .allocation import Allocation
from .jobs import SlurmJobs
from .settings import read_settings

__all__ = ["Allocation", "SlurmJobs", "read_settings"]

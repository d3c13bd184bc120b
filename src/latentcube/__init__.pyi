from .models.errors import FitError as FitError
from .models.indices import fit_indices as fit_indices

__version__: str

from .models.compare import compare as compare
from .models.distal import fit_distal as fit_distal
from .models.enumeration import compare_indices as compare_indices
from .models.errors import FitError as FitError
from .models.gmm import fit_gmm as fit_gmm
from .models.growth import fit_growth as fit_growth
from .models.guideline import guideline as guideline
from .models.indices import fit_indices as fit_indices
from .models.lrt import bootstrap_lrt as bootstrap_lrt
from .models.lrt import invariance_test as invariance_test
from .models.lrt import lmr_test as lmr_test
from .models.lta import fit_lta as fit_lta
from .models.predictors import fit_predictors as fit_predictors
from .models.read import read_covariates as read_covariates
from .models.read import read_panel as read_panel
from .models.shapes import compare_growth as compare_growth
from .models.tree import fit_tree as fit_tree
from .pipeline.plan import plan as plan
from .pipeline.run import run_study as run_study
from .pipeline.summary import summary as summary
from .report.fit import results as results
from .report.study import cube_report as cube_report

__version__: str

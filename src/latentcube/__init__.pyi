from .pipeline.cube.indices import add_index as add_index
from .models.selection.compare import compare as compare
from .models.stepwise.distal import fit_distal as fit_distal
from .models.selection.enumeration import compare_indices as compare_indices
from .cautions import CautionWarning as CautionWarning
from .errors import FitError as FitError
from .errors import InputError as InputError
from .models.gmm.fit import fit_gmm as fit_gmm
from .models.growth.fit import fit_growth as fit_growth
from .models.selection.guideline import guideline as guideline
from .models.indices import fit_indices as fit_indices
from .models.selection.lrt import bootstrap_lrt as bootstrap_lrt
from .models.selection.nested import invariance_test as invariance_test
from .models.selection.nested import lr_test as lr_test
from .models.selection.lrt import lmr_test as lmr_test
from .models.lta.estimator import fit_lta as fit_lta
from .models.stepwise.predictors import fit_predictors as fit_predictors
from .panels.read.reader import read_covariates as read_covariates
from .panels.read.reader import read_panel as read_panel
from .models.growth.shapes import compare_growth as compare_growth
from .models.trees.grow import fit_tree as fit_tree
from .pipeline.planning.plan import plan as plan
from .pipeline.run import run_study as run_study
from .pipeline.cube.summary import summary as summary
from .report.fits.results import results as results
from .report.studies.report import cube_report as cube_report

__version__: str

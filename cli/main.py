"""The `latentcube` command. Command modules import the heavy libraries only when they run."""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from .. import __version__
from ..errors import Explained
from . import calibrate, cube, init, plan, report, run
from .fit import commands as fit
from .fit import trees
from .fit.analysis import expanded
from .options import as_flag

app = App(
    name="latentcube",
    help="Monte Carlo studies and fits of latent transition, growth mixture and tree models.",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)

# One line for each command: a function, or an App for a group of them.
app.command(init.init)
app.command(run.run)
app.command(cube.status)
app.command(cube.summary)
app.command(report.report)
app.command(cube.replay)
app.command(cube.export)
app.command(cube.merge)
app.command(fit.app)
fit.app.command(trees.tree)
fit.app.command(trees.forest)
app.command(fit.indices)
app.command(plan.app)
app.command(calibrate.calibrate)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A fault of the input or the machine ends in one message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A batch job's locale may be plain ASCII.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = list(sys.argv[1:] if arguments is None else arguments)
        if words[:1] == ["fit"]:
            words[1:] = expanded(fit.app, words[1:])
        app(words)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (Explained, OSError, MemoryError) as error:
        if os.environ.get("LATENTCUBE_TRACEBACK"):
            raise
        sys.exit(f"latentcube: {error.worded(as_flag) if isinstance(error, Explained) else error}")

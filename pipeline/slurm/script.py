"""A worker job's script, and what else decides how sbatch reads it."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from typing import Any

from ...conditions.seeds import digest
from ...errors import InputError, RunError
from ..execution.cluster import Hub
from .commands import call
from .settings import Settings

# In a process of its own, since importing dask-jobqueue takes over Ctrl-C, and fails in a thread.
RENDER = """
import json, sys
from dask_jobqueue.slurm import SLURMJob
json.dump(SLURMJob(**json.load(sys.stdin)).job_script(), sys.stdout)
"""
LONG_NAMES = {
    "A": "account", "a": "array", "C": "constraint", "e": "error", "G": "gpus", "J": "job-name",
    "M": "clusters", "cluster": "clusters", "o": "output", "p": "partition", "q": "qos",
    "t": "time", "W": "wait",
}  # fmt: skip
# The variable that overrides an option has the option's name, but for these.
VARIABLES = {"time": ["TIMELIMIT"], "array": ["ARRAY_INX"]} | dict.fromkeys(
    ("mem", "mem-per-cpu", "mem-per-gpu"), ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")
)
OURS = ("job-name", "output")  # The driver finds its jobs and their logs by these.
REFUSED = ("array", "wait")
WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")  # of a directive, with its quotes as typed


class Script:
    """The worker file holds: no SBATCH_ variable overrides an option that the script sets."""

    def __init__(self, settings: Settings, hub: Hub) -> None:
        # One name for each cube, by which a later driver finds the jobs of an earlier one.
        self.name = f"latentcube-{digest(str(hub.logs)):016x}"
        self._log = str(hub.logs).replace("%", "%%") + "/%j.log"
        extra = [each for line in settings.job_extra_directives for each in _options(line)]
        self._ignored = [" ".join(words) for name, words in extra if name in OURS]
        kept = [" ".join(words) for name, words in extra if name not in OURS]
        # The driver replaces a job whose node fails, so SLURM need not.
        self.text = _render(settings, hub, self.name, ["--no-requeue", *kept])
        lines = [line for line in self.text.splitlines() if line.startswith("#SBATCH ")]
        options = dict(each for line in lines for each in _options(line.removeprefix("#SBATCH")))
        self._overruled = {
            f"SBATCH_{variable}"
            for name in (*options, *OURS, *REFUSED)
            for variable in VARIABLES.get(name, [name.upper().replace("-", "_")])
        }
        clusters = os.environ.get("SBATCH_CLUSTERS", "")
        if words := options.get("clusters"):
            clusters = words[-1].rpartition("=")[2].removeprefix("-M").strip("'\"")
        self.clusters = clusters.split(",")  # "" is the local one.

    def submit(self, ending: threading.Event) -> tuple[str, str]:
        """Return the new job's number and its cluster."""
        answer = self._sbatch("--parsable", ending=ending).split()
        job, _, cluster = "".join(answer[-1:]).partition(";")
        if not job.isdigit():
            raise RunError(f"sbatch gave no job number, but {' '.join(answer)!r}.")
        return job, cluster

    def check_accepted(self) -> None:
        """Raise SLURM's own message if it is here and would reject the job."""
        if shutil.which("sbatch"):
            self._sbatch("--test-only")

    def notes(self) -> list[str]:
        """Say what holds beside the script's text, and what does not."""
        notes = [
            f"{each} is left out: the driver sets it, to track its jobs." for each in self._ignored
        ]
        for name, value in sorted(os.environ.items()):
            if name.startswith("SBATCH_"):
                effect = "is ignored" if name in self._overruled else "applies too"
                notes.append(f"{name}={value} in the environment {effect}.")
        return notes

    def _sbatch(self, option: str, ending: threading.Event | None = None) -> str:
        ours = f"--job-name={self.name}", f"--output={self._log}"
        return call("sbatch", option, *ours, script=self.text, drop=self._overruled, ending=ending)


def check_directives(settings: Settings) -> None:
    for line in settings.job_extra_directives:
        for name, _ in _options(line):
            if name in REFUSED:
                remedy = "The driver submits each job itself; $jobs says how many."
                raise InputError(f"A worker job cannot take --{name}.", remedy, jobs=...)


def _options(line: str) -> list[tuple[str, list[str]]]:
    """Split a line of directives into each option's long name and its words."""
    options: list[tuple[str, list[str]]] = []
    for word in WORD.findall(line):
        if word.startswith("#"):
            break
        if word.startswith("-") or not options:
            name = word[2:].partition("=")[0] if word.startswith("--") else word[1:2]
            options.append((LONG_NAMES.get(name, name), []))
        options[-1][1].append(word)
    return options


def _render(settings: Settings, hub: Hub, name: str, directives: list[str]) -> str:
    exports = [f"export {k}={shlex.quote(v)}" for k, v in hub.environment(key_files=True).items()]
    options: dict[str, Any] = settings.model_dump(exclude_none=True) | {
        "scheduler": shlex.quote(hub.address),
        "name": '"$SLURM_JOB_ID"',
        "job_name": name,
        "processes": settings.processes or settings.cores,
        "job_extra_directives": directives,
        "job_script_prologue": [*exports, *settings.job_script_prologue],
        "worker_extra_args": [*map(shlex.quote, hub.arguments()), *settings.worker_extra_args],
        "python": shlex.quote(sys.executable),
        "log_directory": ".",
        "job_directives_skip": [*settings.job_directives_skip, "#SBATCH -e ", "#SBATCH -o "],
    }
    # dask-jobqueue puts values into the script as they are. $TMPDIR and the like still work.
    for key in ("python", "interface", "local_directory"):
        if value := settings.model_dump()[key]:
            options[key] = '"' + "".join(f"\\{c}" if c in '"\\`' else c for c in value) + '"'
    for key in {"queue", "account", "walltime", "job_mem"} & options.keys():
        options[key] = shlex.quote(" ".join(options[key].split()))
    options["python"] += " -P"  # Import nothing from the current folder.
    command = [sys.executable, "-P", "-c", RENDER]
    done = subprocess.run(command, input=json.dumps(options), capture_output=True, text=True)
    if done.returncode:
        raise RunError(f"dask-jobqueue could not write the job script: {done.stderr[-1000:]}")
    return str(json.loads(done.stdout))

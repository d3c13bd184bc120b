"""Workers on the cores of the allocation that the driver runs in."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

from ...errors import InputError, RunError
from ..execution.cluster import Hub, launch, log_tail
from ..execution.feeder import Feeder
from ..execution.shield import kill
from .commands import BUSY, call, environment

RESTART_PAUSES = (2, 10, 30, 120, 600)  # seconds before each new start of a node's workers
STOP_SECONDS = 10
# All the job's cores and memory on the node, whatever its tasks are and whatever else runs there.
SRUN = (
    *("srun", "--nodes=1", "--ntasks=1", "--whole", "--overlap", "--mem=0", "--cpu-bind=none"),
    *("--export=ALL", "--mpi=none"),
)


@dataclass
class Node:
    name: str
    command: list[str]
    log: Path
    srun: subprocess.Popen[bytes] | None = None
    due: float = 0.0  # when to start its workers
    restarts: int = 0


class Allocation:
    """A worker on each core of the SLURM allocation that this process runs in.

    Each node has an `srun` of its own, so nodes may differ in size, and the loss of one leaves the
    others running.
    """

    def __init__(self, interface: str | None = None) -> None:
        if not {"SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE"} <= set(os.environ):
            raise InputError("There is no SLURM allocation here; start under sbatch or salloc.")
        self.network = {"interface": interface}
        self._nodes: list[Node] = []

    def start(self, hub: Hub, say: Callable[[str], None]) -> None:
        hub.write_keys()
        job = ("SLURM_JOB_ID", "SLURM_WORKING_CLUSTER")
        self._environment = environment(keep=job) | hub.environment(key_files=True)
        self._say, self._nodes = say, []
        for name, cores in _cores_by_node().items():
            command = [*SRUN, f"--nodelist={name}", *hub.command(self.network)]
            log = hub.logs / f"{os.environ['SLURM_JOB_ID']}-{name}.log"
            self._nodes.append(Node(name, [*command, f"--nworkers={cores}"], log))

    def check(self, client: Client, feeder: Feeder) -> None:
        for node in list(self._nodes):
            if not node.srun and time.monotonic() > node.due:
                node.srun = launch(node.command, self._environment, node.log)
            elif node.srun and node.srun.poll() is not None:
                self._lose(node, has_worked=bool(feeder.finished or feeder.threads))

    def stop(self) -> None:
        running = [node.srun for node in self._nodes if node.srun]
        for srun in running:
            srun.terminate()  # srun then ends its task.
        deadline = time.monotonic() + STOP_SECONDS
        for srun in running:
            try:
                srun.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:  # It waits for a node that is gone.
                kill(srun)

    def _lose(self, node: Node, has_worked: bool) -> None:
        tail = log_tail(node.log)
        self._say(f"The workers on {node.name} have ended; see {node.log}.")
        if node.restarts < len(RESTART_PAUSES) and (has_worked or BUSY.search(tail)):
            node.srun, node.due = None, time.monotonic() + RESTART_PAUSES[node.restarts]
            node.restarts += 1
        else:
            self._nodes.remove(node)
        if not self._nodes:
            raise RunError(f"The workers have ended. {tail}")


def _cores_by_node() -> dict[str, int]:
    """Pair the nodes with SLURM's counts, in which 16(x2),8 means 16, 16 and 8."""
    names = call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    counts = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_JOB_CPUS_PER_NODE"])
    cores = [int(count) for count, times in counts for _ in range(int(times or 1))]
    return dict(zip(names, cores, strict=True))

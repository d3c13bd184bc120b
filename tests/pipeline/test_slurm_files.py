"""The files of a SLURM run, which need no cluster to be written and read."""

import re
from pathlib import Path

import pytest

from latentcube.cli.main import main
from latentcube.errors import InputError
from latentcube.pipeline.execution.cluster import Hub
from latentcube.pipeline.slurm import SlurmJobs, read_settings
from latentcube.pipeline.slurm.script import Script

SHIPPED = Path(__file__).parents[2] / "slurm"


def test_init_writes_the_shipped_files_and_replaces_none_unasked(tmp_path):
    command = ["init", "--slurm", str(folder := tmp_path / "my site")]
    main(command)
    written, shipped = ({f.name: f.read_bytes() for f in d.iterdir()} for d in (folder, SHIPPED))
    assert written == shipped
    (folder / "driver.sbatch").unlink()
    (folder / "workers.yaml").write_text("mine")
    with pytest.raises(SystemExit, match="exists already"):
        main(command)
    assert (folder / "workers.yaml").read_text() == "mine"
    main([*command, "--overwrite"])
    assert read_settings(folder / "workers.yaml").cores == 8


@pytest.mark.parametrize("text", ["2022_058", "0123", "1e5", "1.10", "no", "2027-01-02", "1:00:00"])
def test_values_in_the_worker_file_are_read_as_written(tmp_path, text):
    keys = "".join(f"    {key}: {text}\n" for key in ("account", "queue", "walltime"))
    (path := tmp_path / "w.yaml").write_text(
        f"jobqueue:\n  slurm:\n    cores: 2\n    memory: 1GB\n    interface: null\n{keys}"
    )
    settings = read_settings(path)
    assert settings.account == settings.queue == settings.walltime == text
    assert (settings.cores, settings.interface) == (2, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cores: 1", "must stand under jobqueue"),
        ("jobqueue: {slurm: {cores: 1}}", "memory is missing"),
        ("jobqueue: {slurm: {cores: 1, memory: 8}}", "with its unit"),
        ("jobqueue: {slurm: {cores: many, memory: 1GB}}", "cores is 'many'"),
        ("jobqueue: {slurm: {cores: 1, memory: 1GB, acount: a}}", "Did you mean account"),
        ("jobqueue: {slurm: {cores: 1, memory: 1GB, job-extra-directives: [-a 1-4]}}", "--array"),
    ],
)
def test_faults_in_the_worker_file_are_named(tmp_path, text, message):
    (path := tmp_path / "workers.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        SlurmJobs(path)


def test_the_script_and_its_notes_show_what_holds(tmp_path, monkeypatch):
    for name in ("TIMELIMIT", "MEM_PER_CPU", "QOS", "PARTITION", "CLUSTERS"):
        monkeypatch.setenv(f"SBATCH_{name}", "x")
    directives = ["-q short --job-name=mine  # why", "-M far,near", '--comment="a -J b"']
    keys = {"cores": 1, "memory": "1GB", "account": "2022_058", "job-extra-directives": directives}
    script = Script(read_settings(keys), Hub("tls://host:1", tmp_path))
    assert re.findall("#SBATCH (.*)", script.text) == [
        *(f"-J {script.name}", "-A 2022_058", "-n 1", "--cpus-per-task=1", "--mem=954M"),
        *("-t 01:00:00", "--no-requeue", "-q short", "-M far,near", '--comment="a -J b"'),
    ]
    assert script.clusters == ["far", "near"]
    left_out, *variables = script.notes()
    assert left_out.startswith("--job-name=mine is left out")
    assert [note for note in variables if "is ignored" not in note] == [
        "SBATCH_PARTITION=x in the environment applies too."
    ]

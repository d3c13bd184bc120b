"""The worker file, which describes one worker job in dask-jobqueue's terms."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dask.utils import parse_bytes
from pydantic import ConfigDict, field_validator

from ...conditions.tables import Table, validate
from ...errors import InputError, check_count

LEAST_MEMORY = 10**7  # bytes; less than this is a number whose unit was left out


class Settings(Table):
    """The keys of dask-jobqueue's SLURM configuration that a study can use."""

    model_config = ConfigDict(strict=False, coerce_numbers_to_str=True)

    cores: int
    memory: str
    queue: str | None = None
    account: str | None = None
    walltime: str = "01:00:00"
    interface: str | None = None
    python: str | None = None
    shebang: str = "#!/usr/bin/env bash"
    death_timeout: int = 60
    local_directory: str | None = None
    job_cpu: int | None = None
    job_mem: str | None = None
    job_script_prologue: list[str] = []  # noqa: RUF012
    job_extra_directives: list[str] = []  # noqa: RUF012
    job_directives_skip: list[str] = []  # noqa: RUF012
    worker_extra_args: list[str] = []  # noqa: RUF012
    processes: int | None = None  # by default, one a core

    @field_validator("memory")
    @classmethod
    def _has_unit(cls, memory: str) -> str:
        if parse_bytes(memory) < LEAST_MEMORY:
            raise InputError(f"{memory} is too little. Give it with its unit, as in 8GB.")
        return memory


class AsWritten(yaml.SafeLoader):
    """Reads values as text. YAML would take 2022_058, 0123 and 1:00:00 for other numbers."""


for _tag in ("int", "float", "bool", "timestamp"):
    AsWritten.add_constructor(f"tag:yaml.org,2002:{_tag}", AsWritten.construct_yaml_str)


def read_settings(source: str | os.PathLike[str] | Mapping[str, Any]) -> Settings:
    """Read a dask-jobqueue YAML file, or the mapping under its `jobqueue: slurm:`."""
    if isinstance(source, Mapping):
        given = {str(k).replace("-", "_"): v for k, v in source.items() if v is not None}
        settings = validate(Settings, given)
        check_count("cores", settings.cores)
        check_count("processes", settings.processes or 1, high=settings.cores)
        return settings
    try:
        content = yaml.load(Path(source).expanduser().read_bytes(), AsWritten)
    except yaml.YAMLError as error:
        raise InputError(f"{source}: It is not valid YAML: {error}") from None
    match content:
        case {"jobqueue": {"slurm": dict(keys)}}:
            try:
                return read_settings(keys)
            except InputError as error:
                raise error.about(source) from None
    raise InputError(f"{source}: The settings must stand under jobqueue: slurm:.")

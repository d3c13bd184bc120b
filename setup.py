"""The one build step that pyproject.toml cannot state."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class FreshBuild(build_py):
    """setuptools ships whatever an earlier build left in build/, moved modules included."""

    def run(self) -> None:
        if (stale := Path(self.build_lib, "latentcube")).exists():
            shutil.rmtree(stale)
        super().run()


setup(cmdclass={"build_py": FreshBuild})

import sys
from pathlib import Path

if sys.path[0] == str(Path.cwd()):  # Like the installed command, import nothing from there.
    del sys.path[0]

from .cli.main import main

main()

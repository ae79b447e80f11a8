"""Commands that are printed for the user to paste."""

import os
import shlex
import subprocess

IS_WINDOWS = os.name == "nt"


def quoted(argument: object) -> str:
    return subprocess.list2cmdline([str(argument)]) if IS_WINDOWS else shlex.quote(str(argument))

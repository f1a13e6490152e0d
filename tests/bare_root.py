"""Runs commands in another root folder, where nothing of this machine's files is in sight."""
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

from harness import run

ENTER = """
for part in dev proc sys; do mkdir -p "$0/$part"; mount --rbind "/$part" "$0/$part"; done
exec chroot "$0" "$@"
"""


def need_root() -> None:
    if os.geteuid() != 0 or run("unshare", "--mount", "true", status=(0, 1)).returncode:
        pytest.skip("it needs to be root, with the right to mount")


def run_in(root: Path, *command: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """The options are those of harness.run."""
    return run("unshare", "--mount", "sh", "-ec", ENTER, root, *command, **options)

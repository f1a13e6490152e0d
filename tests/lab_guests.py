"""Runs a script on Soft-RoCE guests. lab/vm.sh describes the guests and their settings."""
import shlex
import shutil
import warnings
from pathlib import Path
from subprocess import CompletedProcess

from harness import BIN, ROOT, run

GUEST_DIED = 125


def in_lab(folder: Path, script: str, timeout: int = 400, **settings: object) -> str:
    """Runs a bash script on guest n0, in `folder`, and returns what it printed.

    The script must end with status 0. It has the built programs and run.sh on its PATH, and the
    checkout in $ROOT; `mpirun` passes the PATH on. Reports get no plots, which take long in an
    emulator. Settings are vm.sh's, in lower case:
    in_lab(tmp_path, "mpirun -H n0,n1 hostname", nodes=2, smp=1).

    A guest seldom dies of a fault in QEMU or its kernel. The script then runs once more, with a
    warning. A script that finds another guest dead asks for the same with `exit 125`.
    """
    (folder / "lab-script").write_text(
        f"export ROOT={shlex.quote(str(ROOT))} RAILMAP_BIN={shlex.quote(str(BIN))}\n"
        "mkdir /tmp/tools && ln -s /bin/false /tmp/tools/gnuplot\n"
        "export PATH=/tmp/tools:$RAILMAP_BIN:$ROOT/campaign:$PATH\n"
        'mpirun() { command mpirun -x PATH -x RAILMAP_BIN "$@"; }\n' + script)
    environment = {"MEM": "1024", "TIMEOUT": str(timeout)}
    environment |= {name.upper(): str(value) for name, value in settings.items()}
    inputs = set(folder.iterdir())

    def attempt(*statuses: int) -> CompletedProcess[str]:
        return run(ROOT / "lab/vm.sh", "bash", "lab-script", env=environment, cwd=folder,
                   timeout=timeout + 300, status=statuses)

    done = attempt(0, GUEST_DIED)
    if done.returncode == GUEST_DIED:
        warnings.warn(f"A guest died, so the script ran again:\n{done.stdout}{done.stderr}")
        for path in set(folder.iterdir()) - inputs:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        done = attempt(0)
    return done.stdout

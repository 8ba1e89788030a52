"""Virtual environments with this checkout in them, for the scripts `run`, `test` and `benchmark`.

Uses only the standard library, since it runs before anything is installed.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (this is the check that tells the user)
    sys.exit(f"gpu-anneal needs Python 3.11 or later, and {sys.executable} is older.")

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from gpu_anneal import nvidia_driver  # noqa: E402


def cuda_extra():
    """Return the extra with the CuPy that suits this machine, or None to do without a GPU."""
    extra = nvidia_driver.cuda_extra()
    if extra is None and (driver := nvidia_driver.driver_version()):
        print(f"NVIDIA driver {driver} is too old for CUDA 12: using the CPU.", file=sys.stderr)
    return extra


def prepare(name, extras, optional=()):
    """Return the folder of programs of the environment `name`, installing it if it is stale.

    An entry None in `extras` is ignored. The `optional` extras are left out if they do not install.
    """
    folder = ROOT / name
    programs = programs_of(folder)
    extras = [extra for extra in extras if extra]
    stamp = folder / "installed.txt"
    wanted = "\n".join(
        [_requirement([*extras, *optional]), (ROOT / "pyproject.toml").read_text("utf-8")]
    )
    if stamp.exists() and stamp.read_text("utf-8") == wanted:
        return programs

    print(f"Installing into {folder}; later runs start at once.", file=sys.stderr)
    # From nothing, because two builds of CuPy cannot share an environment.
    venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
    if not _install(programs, extras):
        sys.exit("The installation failed; pip says why above.")
    for extra in optional:
        # Together with the others, so that pip keeps versions that suit them all.
        if _install(programs, [*extras, extra]):
            extras.append(extra)
        else:
            print(f"Going on without `{extra}`. Delete {folder} to try again.", file=sys.stderr)
    stamp.write_text(wanted, "utf-8")
    return programs


def programs_of(folder):
    """Return the folder of programs of the environment in `folder`."""
    return folder / ("Scripts" if os.name == "nt" else "bin")


def pip(programs):
    """Return the command that runs an environment's pip."""
    return [programs / "python", "-m", "pip", "--disable-pip-version-check", "--quiet"]


def hand_over(command):
    """Replace this process by `command`, so that signals reach the program itself."""
    if os.name == "posix":
        os.execv(command[0], command)
    sys.exit(subprocess.call(command))


def _install(programs, extras):
    command = [*pip(programs), "install", "--editable", _requirement(extras)]
    return subprocess.call(command, stdout=sys.stderr) == 0


def _requirement(extras):
    return f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)

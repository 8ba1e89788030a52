"""Safe output files: a lock against a second writer, and atomic replacement."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

# The answers of a file system that has no locks, such as NFS without its lock daemon.
# For ENOSYS, filelock itself turns to a marker file.
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def claim_output(
    path: str | os.PathLike[str], *, overwrite: bool = False, resume: bool = False
) -> Iterator[Path]:
    """Lock an output file against other writers, and yield its absolute path.

    Raises
    ------
    OSError
        If the file cannot be written, is being written, or exists though neither `overwrite` nor
        `resume` is set.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: create the folder {target.parent} first")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a folder or a device; give a file's name")

    try:
        lock = _lock(target)
    except PermissionError:
        raise PermissionError(f"Cannot write {path}: no permission in {target.parent}") from None
    try:
        _side_file(target, "tmp").unlink(missing_ok=True)  # left by a writer that was killed
        if target.exists() and not (overwrite or resume):
            raise FileExistsError(
                f"{path} exists: choose another name, or ask to overwrite or resume it"
            )
        yield target
    finally:
        # Unlink first: after the release, the file could already be the next writer's lock.
        # A marker file's release is its removal.
        if not isinstance(lock, SoftFileLock):
            with suppress(OSError):
                os.unlink(lock.lock_file)
        lock.release()


def _lock(target: Path) -> BaseFileLock:
    """Take the operating system's lock, which ends with its process however that ends.

    On a file system without locks, create a marker file, which a killed run can leave behind.
    """
    lock_file = _side_file(target, "lock")
    try:
        return _acquired(FileLock(lock_file), target)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    lock_file.unlink(missing_ok=True)
    return _acquired(SoftFileLock(_side_file(target, "writing")), target)


def _acquired(lock: BaseFileLock, target: Path) -> BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise BlockingIOError(
            f"Another run is writing {target}: wait for it, or choose another name. "
            f"If that run was killed, delete {lock.lock_file}"
        ) from None
    return lock


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, then flush that file to disk and rename it to `target`.

    The caller holds `claim_output(target)`. After an error, `target` is as it was.
    """
    temporary = _side_file(target, "tmp")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _side_file(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name}.{suffix}")

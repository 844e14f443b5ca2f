"""Locking a file, on file systems that may have no locks."""

import errno
import fcntl
import warnings
from typing import IO, Any

# Lustre gives ENOSYS unless it is mounted with `flock`, and NFS without its lock daemon ENOLCK.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def try_lock(file: int | IO[Any], *, wait: bool = False) -> bool:
    """False if another holds the lock. Where there are no locks, it warns and goes on."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        warnings.warn(
            "this file system has no locks, so labkit cannot keep two runs from writing one file. "
            "Take care to start only one, and keep LABKIT_LOCKS on a local disk.",
            stacklevel=1,
        )
    return True

"""Keeps kernels' machine code on disk. The cache only saves time, so no fault in it stops a run."""

import hashlib
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from tempo_env.compiled.fingerprint import fingerprint
from tempo_env.util.files import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """numba's cache, with a key that covers all that the kernel reaches, and checked files.

    Raises:
        RuntimeError: If none of numba's cache folders is writable.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(Path(self.cache_path), self._impl.filename_base)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        # Taken when the kernel compiles, since that is when numba reads its globals.
        return fingerprint(self._py_func, signature, codegen.magic_tuple())

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel; or None if its file is missing or damaged, so that it compiles."""
        with suppress(OSError):
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save the compiled kernel if the disk takes it."""
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _say_unsaved(self.cache_path, error.strerror)


class _CheckedFiles:
    """One file for each key: a SHA-256 checksum, then the pickled machine code.

    numba would run damaged machine code unchecked. It also lists its files in an index, which can
    point to the wrong code if the disk fills between the two writes, or if two processes save.
    """

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder, self._stem = folder, stem

    def load(self, key: str) -> Any:
        content = self._path(key).read_bytes()
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, pickled):
            return None
        try:
            return pickle.loads(pickled)
        except (ImportError, AttributeError):  # it names a class that has moved since
            return None

    def save(self, key: str, compiled: Any) -> None:
        pickled = dumps(compiled)
        write_atomically(self._path(key), _checksum(key, pickled) + pickled)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._folder / f"{self._stem}.{key}.nbc"


def _checksum(key: str, pickled: bytes) -> bytes:
    return hashlib.sha256(key.encode() + pickled).digest()


@cache  # so that it is said once
def _say_unsaved(folder: str, reason: str | None) -> None:
    with suppress(OSError):  # the log may be on the same full disk
        message = (
            f"Tempo cannot save compiled code in {folder} ({reason}); later runs compile again."
        )
        print(message, file=sys.stderr)

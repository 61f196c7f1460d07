"""Where the benchmarks keep their files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder in the checkout. The system's temporary one may be in memory, and not a disk."""
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=Path(__file__).parent) as folder:
        yield Path(folder)

"""Where journals are kept: in memory, in SQLite or in PostgreSQL.

`SqliteStore` and `PostgresStore` are in the modules `sqlite` and `postgres`, which load their
drivers and so are imported only when needed.
"""

from turnstep.adapters.stores.memory import MemoryStore
from turnstep.adapters.stores.urls import open_store

__all__ = ["MemoryStore", "open_store"]

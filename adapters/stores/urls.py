"""From a store's URL to the store."""

import re

from turnstep.adapters.errors import SetupError
from turnstep.adapters.stores.memory import MemoryStore
from turnstep.effects import Store

_FORMS = (
    '"memory:", "sqlite:///relative.db", "sqlite:////absolute.db" '
    'or "postgresql://user@host/database"'
)


def open_store(url: str, *, create: bool = True) -> Store:
    """The store at `url`, which connects on first use.

    With `create=False`, a store that is not there is reported as a problem instead of made.
    """
    if url == "memory:":
        return MemoryStore()
    if url.startswith("sqlite:///"):
        return _open_sqlite(url.removeprefix("sqlite:///"), create)
    if url.startswith(("postgresql://", "postgres://")):
        return _open_postgres(url, create)
    raise SetupError(_fault(url))


def _open_sqlite(location: str, create: bool) -> Store:
    from turnstep.adapters.stores.sqlite import SqliteStore

    path, _, setting = location.partition("?")
    if path == ":memory:":
        raise SetupError('For a store in memory, write "memory:".')
    if not path:
        raise SetupError('The store URL names no file. Write "sqlite:///chats.db".')
    if setting not in ("", "synchronous=full", "synchronous=normal"):
        raise SetupError(
            "A SQLite URL takes one setting: ?synchronous=full (the default) "
            "or ?synchronous=normal."
        )
    relaxed = setting == "synchronous=normal"
    return SqliteStore(path, create=create, synchronous="normal" if relaxed else "full")


def _open_postgres(url: str, create: bool) -> Store:
    from turnstep.adapters.stores.postgres import PostgresStore

    return PostgresStore(url, create=create)


def _fault(url: str) -> str:
    """What is wrong with `url`, quoting only such parts as cannot hold a password."""
    if url in ("memory", ":memory:", "memory://"):
        return 'For a store in memory, write "memory:".'
    if re.fullmatch(r"([A-Za-z]:\\)?[\w ./\\~-]+", url):
        return f'{url!r} is not a store URL. For a SQLite file, write "sqlite:///{url}".'
    if url.startswith("sqlite:"):
        return (
            'A SQLite URL has three slashes and then the path: "sqlite:///relative.db" '
            'or "sqlite:////absolute.db".'
        )
    if scheme := re.match(r"([\w+]+)://", url):
        return f"There is no store of the kind {scheme[1]!r}. Write {_FORMS}."
    return f"That is not a store URL. Write {_FORMS}."

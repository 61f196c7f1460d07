"""What makes a SQL database a turnstep store that this release can use."""

from collections.abc import Mapping, Sequence, Set
from typing import TypeAlias

from turnstep.adapters.stores.outcomes import RefusalError, unavailable, unusable

VERSION = 1

Tables: TypeAlias = Mapping[str, Sequence[str]]
"""Each table's name, and the parts of its CREATE TABLE statement."""


def check(
    store: str,
    versions: Sequence[object],
    found: Mapping[str, Set[str]],
    tables: Tables,
) -> None:
    """Refuse a database unless its version, and then its tables' columns, are those of `tables`.

    `versions` is the content of `turnstep_schema`, and empty where there is no such table.
    """
    match versions:
        case [int(version)] if version > VERSION:
            raise RefusalError(
                unusable(
                    f"{store} was written by a newer turnstep: its schema is version {version}, "
                    f"and this release reads version {VERSION}. Upgrade turnstep."
                )
            )
        case [version] if version == VERSION:
            for table, parts in tables.items():
                columns = {part.split()[0] for part in parts if not part.startswith("PRIMARY KEY")}
                if not columns <= found.get(table, set()):
                    raise damaged(store, f"the table {table} is missing or altered")
        case _:
            raise RefusalError(
                unusable(
                    f"{store} is not a turnstep store: it holds another application's tables "
                    f"({', '.join(sorted(found)[:3])}). Give turnstep a database of its own."
                )
            )


def check_page(store: str, found: int, length: int, start: int, limit: int) -> None:
    """Refuse a page with a gap in it, which would shift every later record's number."""
    if found != max(0, min(limit, length - start)):
        raise damaged(store, "a conversation has lost records")


def damaged(store: str, how: str) -> RefusalError:
    return RefusalError(unusable(f"{store} is damaged: {how}. Restore it from a backup."))


def absent(store: str) -> RefusalError:
    return RefusalError(unavailable(f"There is no turnstep store in {store}. Check the URL."))

import pytest

from tests.stores.postgres import Postgres
from turnstep.adapters.stores import open_store


@pytest.fixture(scope="package")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture
async def opened():
    """Like `open_store`, or given a class like that class, but closed when the test ends."""
    stores = []

    def opened(where, kind=open_store, **options):
        stores.append(kind(where, **options))
        return stores[-1]

    yield opened
    for store in stores:
        await store.aclose()

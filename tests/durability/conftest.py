import pytest

from tests.durability.nursery import Nursery
from tests.stores.postgres import Postgres

ON_POSTGRES = [pytest.mark.real, pytest.mark.xdist_group("durability-postgres")]


@pytest.fixture(scope="package")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="package")
def nursery():
    with Nursery() as nursery:
        yield nursery


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=ON_POSTGRES)])
def new_store(request, tmp_path_factory):
    """Gives the URL of an empty store, of each kind that processes can share."""
    if request.param == "postgres":
        return request.getfixturevalue("server").database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('store')}/chats.db"

import subprocess
import sys
import traceback

import pytest

from tests.stores.writes import write
from turnstep.adapters.errors import SetupError
from turnstep.adapters.stores import open_store


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("chats.db", 'write "sqlite:///chats.db"'),
        (":memory:", 'write "memory:"'),
        ("sqlite:///:memory:", 'write "memory:"'),
        ("sqlite://chats.db", "three slashes"),
        ("sqlite:///", "names no file"),
        ("sqlite:///chats.db?synchronous=off", "takes one setting"),
        ("redis://cache", "no store of the kind 'redis'"),
        ("", "not a store URL"),
    ],
)
def test_a_wrong_url_is_told_what_to_write(url, advice):
    with pytest.raises(SetupError, match=advice):
        open_store(url)


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ann:hunter2@db.invalid/chats",
        "host=db.invalid password=hunter2",
        "postgresql://ann:x@hunter2@db.invalid/chats",
        "postgresql://ann:12/hunter2@db.invalid/chats",
        "postgresql://ann:hunter2%zz@db.invalid/chats",
        "postgresql://ann:hunter2%ff@db.invalid/chats",
        "postgresql://ann:hunter2/chats",
        "postgresql://ann:hunter2@[::1/chats",
        "postgresql://db.invalid?password=x@hunter2",
        "postgresql://db.invalid/chats?password=x&hunter2",
    ],
)
def test_a_malformed_url_does_not_give_its_password_away(url):
    with pytest.raises(SetupError) as caught:
        open_store(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    ["postgres://ann:hunter2@db.invalid/chats", "postgresql://db.invalid/chats?password=hunter2"],
)
def test_a_repr_names_the_database_but_not_the_password(url):
    assert repr(open_store(url)) == "<PostgresStore: PostgreSQL database 'chats' at db.invalid>"


async def test_a_relative_path_is_fixed_when_opened_and_made_on_first_use(
    opened, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    store = opened("sqlite:///my #1 100% é.db")
    assert not list(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path.parent)
    (await store.append(write(0, "first"))).unwrap()
    assert (tmp_path / "my #1 100% é.db").exists()


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "turnstep.adapters.stores.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match=r"\[postgres\]"):
        open_store("postgresql://db.invalid/chats")


def test_drivers_are_loaded_only_when_needed():
    code = "import sys, turnstep.adapters.stores; print({'psycopg', 'sqlite3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

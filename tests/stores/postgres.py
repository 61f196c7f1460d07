"""A private PostgreSQL server on a Unix socket, for tests and benchmarks.

with Postgres() as server:
    url = server.database()
    server.restart()
"""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from tests.real import require

MISSING = "PostgreSQL is not installed. Run .ci/install.d/postgres."
SUPERUSER = "turnstep"


def find_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = max(debian, default=None) or shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    """Entering it makes and starts the server, or skips the test if none is installed.

    `settings` go to postgresql.conf. Without `durable` the server never waits for the disk, which
    loses nothing in a crash of its own, but would flatter a benchmark.
    """

    def __init__(self, *, durable=False, **settings):
        self._settings = {"listen_addresses": "", "fsync": "on" if durable else "off", **settings}
        self._numbers = itertools.count(1)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self._programs = require(find_programs(), MISSING)
        # Not pytest's folder, which is closed to other users and too long for a socket's path.
        self.folder = Path(tempfile.mkdtemp(prefix="turnstep-pg-", dir="/tmp"))
        self._data = self.folder / "data"
        try:
            self._make()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def url(self, database="postgres", login=SUPERUSER):
        """Any `login` but the superuser's needs a password, as in "name:password"."""
        return f"postgresql://{login}@/{database}?host={quote(str(self.folder))}"

    def database(self, options=""):
        """The URL of a new, empty database. `options` end its CREATE DATABASE statement."""
        name = f"test_{next(self._numbers)}"
        sql(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        """Returns once the server takes connections. Does nothing if it is running."""
        if not self._is_running():
            self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, *, crash=False):
        """With `crash`, the server quits without a checkpoint and recovers at its next start."""
        if self._is_running():
            self._run("pg_ctl", "stop", "--wait", "--mode", "immediate" if crash else "fast")

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def _is_running(self):
        return (self._data / "postmaster.pid").exists()

    def _make(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "--username", SUPERUSER, "--encoding=UTF8", "--locale=C")
        (self._data / "pg_hba.conf").write_text(
            f"local all {SUPERUSER} trust\nlocal all all scram-sha-256\n"
        )
        settings = {"unix_socket_directories": self.folder, **self._settings}
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, "--pgdata", self._data, *arguments],
            user=self._user,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            log = self.folder / "log"
            details = log.read_text()[-2000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stderr}{details}")


def sql(url, statement, parameters=None):
    """Run a statement on a connection of its own, and return its rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement, parameters)
        return cursor.fetchall() if cursor.description is not None else []

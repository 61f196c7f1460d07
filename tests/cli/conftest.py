import pytest

from tests.cli.command import in_process
from tests.models.strict_server import StrictServer


@pytest.fixture
def server():
    with StrictServer() as server:
        yield server


@pytest.fixture
def env(server):
    """The variables that make the fake provider the model of a flow that names none."""
    return server.env | {"TURNSTEP_MODEL": "openai-chat:m"}


@pytest.fixture
def run(env, tmp_path):
    """Runs the command in an empty folder, with the fake provider."""

    def run(*arguments, input="", env=env):
        return in_process(*arguments, input=input, env=env, cwd=tmp_path)

    return run


@pytest.fixture
def write(tmp_path):
    """Saves a flow's source, with all of turnstep imported on its first line."""

    def write(source, name="flow.py"):
        (tmp_path / name).write_text(f"from turnstep import *\n{source}\n", encoding="utf-8")
        return name

    return write

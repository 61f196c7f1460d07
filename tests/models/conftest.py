import pytest

from tests.models.strict_server import StrictServer
from turnstep.adapters.models import calling
from turnstep.adapters.models.calling import Models


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every provider's variables point here, so that no test can reach a real one."""
    with StrictServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("TURNSTEP_MODEL", raising=False)
        monkeypatch.setattr(calling, "FIRST_WAIT", 0.001)
        yield server


@pytest.fixture
async def models():
    models = Models()
    yield models
    await models.aclose()

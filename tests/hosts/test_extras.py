import importlib
import subprocess
import sys

import pytest

from turnstep import SetupError

LIBRARIES = {
    "temporal": "temporalio",
    "langgraph": "langgraph",
    "pydantic_ai": "pydantic_ai",
    "otel": "opentelemetry",
}


@pytest.mark.parametrize(("host", "library"), LIBRARIES.items())
def test_a_missing_extra_is_named(monkeypatch, host, library):
    module = f"turnstep.adapters.hosts.{host}"
    monkeypatch.delitem(sys.modules, module, raising=False)
    for name in [library, *[name for name in sys.modules if name.startswith(f"{library}.")]]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(SetupError, match=rf'pip install "\.\[{host.replace("_", "-")}\]"'):
        importlib.import_module(module)


def test_nothing_optional_loads_unasked_and_tracing_needs_no_sdk():
    code = (
        "import sys, turnstep.adapters.hosts; from turnstep import *; print(*sys.modules); "
        "import turnstep.adapters.hosts.otel; print(*sys.modules)"
    )
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert not set(LIBRARIES.values()) & set(before.split())
    assert "opentelemetry.trace" in after.split() and "opentelemetry.sdk" not in after.split()

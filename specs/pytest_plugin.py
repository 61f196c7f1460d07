"""The `recorded` fixture. pytest loads this for every project, so it imports nothing of ours."""

import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import pytest

if TYPE_CHECKING:
    from turnstep.specs.recording import Recording

_LONGEST_NAME = 100


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("turnstep").addoption(
        "--turnstep-record",
        action="store_true",
        help="Talk to the real model in tests that use `recorded`, and write their journals anew.",
    )


@pytest.fixture
def recorded(request: pytest.FixtureRequest) -> "Callable[..., Recording]":
    """`async with recorded(flow, model=...) as chat`: a conversation that is recorded once.

    With --turnstep-record it talks to the model and writes a journal beside the test's file.
    Without, the model's replies come from that journal, and a changed request fails the test.
    """
    from turnstep.specs.recording import Recording

    folder = request.path.parent / "journals" / request.path.stem
    test = request.node.nodeid.partition("::")[2]
    live, numbers = request.config.getoption("turnstep_record"), count(1)

    def recording(flow: object, **options: Any) -> Recording:
        return Recording(flow, _path(folder, test, next(numbers)), live, **options)

    return recording


def _path(folder: Path, test: str, number: int) -> Path:
    name = test.replace("::", ".")
    safe = re.sub(r"[^\w.\[\]-]", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    if safe != name:  # Two tests must not share a file.
        safe += f"-{crc32(name.encode(errors='replace')):08x}"
    return folder / (f"{safe}.jsonl" if number == 1 else f"{safe}.{number}.jsonl")

import asyncio

import pytest

from tests.replay.samples import sale


@pytest.fixture(scope="session")
def sold():
    """The lines of a whole sale's journal."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return tuple(runner.run(sale()))

"""PostgreSQL goes away in the middle of a turn."""

import asyncio

import pytest

from tests.durability.payments import PAID, Cashier, Log, audit, order, till
from turnstep import Runtime, StoreError
from turnstep.kernel import Recovered

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("durability-postgres")]


class Blackout(Log):
    """The server stops while the order "a1" is being paid."""

    def __init__(self, path, server, crash):
        super().__init__(path)
        self._stop = lambda: server.stop(crash=crash)

    async def pay(self, order):
        await super().pay(order)
        if order == "a1":
            await asyncio.to_thread(self._stop)
            self.add("stopped")


@pytest.fixture
def url(server):
    yield server.database()
    server.start()


@pytest.mark.parametrize("crash", [False, True])
async def test_a_restart_within_a_lease_goes_unnoticed(server, url, tmp_path, caplog, crash):
    log = Blackout(tmp_path / "log", server, crash)
    async with Runtime(till(), model=Cashier(), store=url, deps=log, lease=30) as runtime:
        chat = runtime.conversation()
        await order(chat, log, "a0")
        turn = asyncio.create_task(order(chat, log, "a1"))
        while not (log.read("stopped") and "waiting for its store" in caplog.text):
            assert not turn.done()
            await asyncio.sleep(0.01)
        await asyncio.to_thread(server.start)
        assert await turn == PAID
    assert not any(isinstance(step.event, Recovered) for step in await audit(url, log))


async def test_a_longer_outage_is_an_error_and_the_payment_is_kept(server, url, tmp_path):
    log = Blackout(tmp_path / "log", server, crash=True)
    async with Runtime(till(), model=Cashier(), store=url, deps=log, lease=0.2) as runtime:
        chat = runtime.conversation()
        await order(chat, log, "a0")
        for name in ("a1", "never stored"):
            with pytest.raises(StoreError, match="PostgreSQL database"):
                await order(chat, log, name)
        while not log.read("stopped"):
            await asyncio.sleep(0.01)
        await asyncio.to_thread(server.start)
        assert [await order(chat, log, name) for name in ("a1", "a2")] == [PAID, PAID]
    await audit(url, log)

"""Several processes make one store at the same moment, and then race to append to it."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from returns.result import Failure

from tests.stores.writes import problem, records, write
from turnstep.adapters.stores import open_store

WORKERS = "abcd"
APPENDS = 15
ROUNDS = 4


def join(barrier):
    global start_together
    start_together = barrier


def work(url, name):
    start_together.wait(60)
    asyncio.run(append_all(open_store(url), name))


async def append_all(store, name):
    at = 0
    for number in range(APPENDS):
        while isinstance(result := await store.append(write(at, f"{name}{number}")), Failure):
            problem(result, "conflict")
            at = (await store.read("chat", 0, 0)).unwrap().length
        at += 1
    await store.aclose()


async def race(urls, opened):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(len(WORKERS))
    with ProcessPoolExecutor(len(WORKERS), context, join, (barrier,)) as processes:
        for url in urls:
            list(processes.map(work, [url] * len(WORKERS), WORKERS))
            stored = await records(opened(url))
            by_worker = sorted(stored, key=lambda record: record[0])
            assert by_worker == [f"{name}{n}" for name in WORKERS for n in range(APPENDS)]


async def test_on_sqlite(tmp_path, opened):
    await race([f"sqlite:///{tmp_path}/{n}.db" for n in range(ROUNDS)], opened)


@pytest.mark.real
@pytest.mark.xdist_group("stores-postgres")
async def test_on_postgres(server, opened):
    await race([server.database() for _ in range(ROUNDS)], opened)

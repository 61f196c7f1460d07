import subprocess
import sys

import pytest

from tests.hosts.flows import INTERVIEW, SHOP, charge, on_runtime, price, said
from turnstep.effects import ModelReply
from turnstep.examples.embedding import plain
from turnstep.kernel import Retry, Start, UserSaid, initial_state, step, transcribe


def host_of(script, requests):
    lines = iter(script)

    def fake_model(request):
        requests.append(request)
        line = next(lines)
        if isinstance(line, Exception):
            raise line
        return ModelReply.of(*line if isinstance(line, list) else [line])

    return plain.Host(fake_model, {"price": price, "charge": charge}, lambda approval: True)


async def test_the_transcript_is_the_runtimes(monkeypatch):
    transcript, requests, heard = [], [], []

    def transcribed(state, event):
        state, effects = step(state, event)
        transcribe(transcript, effects)
        return state, effects

    monkeypatch.setattr(plain, "step", transcribed)
    host, state = host_of(SHOP.script, requests), initial_state(SHOP.flow.spec)
    for event in [Start(), *map(UserSaid, SHOP.messages)]:
        state, texts = host.handle(state, event)
        heard += texts

    expected = await on_runtime(SHOP)
    assert (transcript, requests) == (expected.transcript, expected.requests)
    assert heard == said(transcript)
    with pytest.raises(ValueError, match="has ended"):
        host.handle(state, UserSaid("More"))


def test_a_failed_turn_is_told_and_can_be_retried():
    host = host_of([OSError("no route"), "Welcome."], [])
    state, _ = host.handle(initial_state(SHOP.flow.spec), Start())
    state, texts = host.handle(state, UserSaid("Hi"))
    assert texts == ["[The turn failed. OSError: no route]"]
    assert host.handle(state, Retry())[1] == ["Welcome."]


def test_a_flow_with_handlers_is_told_what_is_missing():
    _, [text] = host_of([], []).handle(initial_state(INTERVIEW.flow.spec), Start())
    assert "does not carry out RunHandler" in text


def test_it_needs_no_adapter_and_no_asyncio():
    code = f"import sys, {plain.__name__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "turnstep.kernel" in loaded
    assert not {"asyncio", "turnstep.adapters"} & set(loaded)

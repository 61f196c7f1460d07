"""Which model `turnstep chat` picks."""

import os
from unittest.mock import patch

import pytest

from tests.cli.command import environment, turnstep
from tests.cli.journal import effects_of
from tests.models.weights import require_weights
from turnstep import Flow, Memory, Model, Phase, Summary
from turnstep.cli.model_choice import choose_model
from turnstep.effects import CallModel
from turnstep.examples import booking, hotel, support

KEY = {"OPENAI_API_KEY": "k"}
VARIABLE = {"TURNSTEP_MODEL": "ollama:m"}

FALLS_BACK = Flow("f", [Phase("a")], model=Model("openai:m", fallback="anthropic:m"))
SUMMARISES = Flow(
    "f", [Phase("a")], model="ollama:m", memories=[Memory(summary=Summary(model="openai:m"))]
)


@pytest.mark.parametrize(
    ("flow", "flag", "env", "model", "notice"),
    [
        (support.Support, None, {}, "local", "No model is named, so this chat uses a small"),
        (support.Support, None, KEY, "local", "0.7 GB"),
        (support.Support, None, VARIABLE, None, ""),
        (support.Support, "openai:m", VARIABLE, "openai:m", ""),
        (booking.flow, None, {}, "local", "6.2 GB"),
        (hotel.flow, None, {}, "local", "needs OPENAI_API_KEY, which is not set"),
        (hotel.flow, None, KEY, None, ""),
        (hotel.flow, None, KEY | VARIABLE, None, ""),
        (hotel.flow, None, VARIABLE, "ollama:m", "so this chat uses ollama:m"),
        (FALLS_BACK, None, KEY, "local", "ANTHROPIC_API_KEY"),
        (Flow("f", [Phase("a", model="ollama:m"), Phase("b")]), None, {}, None, ""),
        (SUMMARISES, None, {}, "local", "OPENAI_API_KEY"),
    ],
)
def test_the_choice(flow, flag, env, model, notice):
    with patch.dict(os.environ, environment(env), clear=True):
        choice = choose_model(flow.spec, flag)
    assert (choice.model and choice.model.name) == model
    assert notice in choice.notice
    assert bool(choice.notice) == bool(notice)


def test_a_local_model_gets_one_long_try():
    model = choose_model(support.Support.spec, "local:some/model").model
    assert model == Model("local:some/model", timeout=600, retries=0)


@pytest.mark.real
def test_with_no_key_a_real_model_chats_and_remembers_after_a_restart(tmp_path):
    require_weights()
    first = turnstep("chat", "--id", "alice", input="My name is Alice.", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert "A hosted model does much better" in first.stderr
    assert "Loading HuggingFaceTB/SmolLM2-360M-Instruct" in first.stderr

    second = turnstep("chat", "--id", "alice", input="What is my name?", cwd=tmp_path)
    assert "Resuming conversation alice" in second.stderr
    assert "Alice" in second.stdout
    last = [e for e in effects_of(tmp_path, "alice") if isinstance(e, CallModel)][-1].request
    assert [message.text for message in last.messages[:2]] == [
        "My name is Alice.",
        first.stdout.removesuffix("\n"),
    ]

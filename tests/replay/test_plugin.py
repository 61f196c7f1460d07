import asyncio
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.models.strict_server import StrictServer
from turnstep import Flow, Memory, Phase, Summary, TurnError
from turnstep.adapters.runtime import TextDelta
from turnstep.effects import Problem
from turnstep.specs import ScriptedModel
from turnstep.specs.recording import Recording

FLOW = Flow("f", [Phase("a", "Be brief.")])
Failed = pytest.fail.Exception

PROJECT = """
import os
import pytest
from turnstep import Flow, Phase

flow = Flow("f", [Phase("a", os.environ["PROMPT"])], model="openai-chat:fake")

@pytest.mark.parametrize("name", ["a/b", "a_b"])
def test_greeting(recorded, name):
    with recorded(flow) as chat:
        assert chat.send_sync(f"I am {name}").text == f"Hello, {name}"
"""


def run_pytest(folder, *arguments, env=None):
    """With our plugin alone, found by its entry point."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "turnstep", *arguments]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | (env or {})
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_record_once_then_replay_without_the_network(tmp_path):
    (tmp_path / "test_it.py").write_text(PROJECT)
    with StrictServer("Hello, a/b", "Hello, a_b") as server:
        env = server.env | {"PROMPT": "Be brief."}
        assert run_pytest(tmp_path, "--turnstep-record", env=env).returncode == 0
        assert len(list(tmp_path.glob("journals/test_it/*.jsonl"))) == 2
        assert run_pytest(tmp_path, env=env).returncode == 0
        changed = run_pytest(tmp_path, env=env | {"PROMPT": "Be long."})
        assert len(server.requests) == 2
    assert changed.returncode == 1
    assert "-prompt: Be brief.\n+prompt: Be long.\n user: I am a/b" in changed.stdout
    assert "--turnstep-record" in changed.stdout


def test_a_project_that_does_not_use_it_imports_nothing_else(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = [m for m in sys.modules if m.startswith(('turnstep', 'msgspec', 'returns'))]\n"
        "    assert sorted(ours) == ['turnstep', 'turnstep.specs', 'turnstep.specs.pytest_plugin']"
    )
    done = run_pytest(tmp_path)
    assert done.returncode == 0, done.stdout


@pytest.fixture
def talk(tmp_path):
    async def talk(*messages, flow=FLOW, script=None):
        model = None if script is None else ScriptedModel(script)
        async with Recording(flow, tmp_path / "j.jsonl", script is not None, model=model) as chat:
            return [(await chat.send(message)).text for message in messages]

    return talk


async def test_more_or_fewer_requests_than_were_recorded(talk):
    with pytest.raises(Failed, match="There is no journal"):
        await talk("One")
    await talk("One", "Two", script=["1", "2"])
    with pytest.raises(Failed, match="request in turn 2 that was not made"):
        await talk("One")
    with pytest.raises(Failed, match="ends before this request, which ends with:\nuser: Three"):
        await talk("One", "Two", "Three")


async def test_a_test_that_swallows_the_error_still_fails(talk, tmp_path):
    await talk("One", script=["1"])
    with pytest.raises(Failed, match=r"\+user: Other"):
        async with Recording(FLOW, tmp_path / "j.jsonl", False) as chat:
            with pytest.raises(TurnError):
                await chat.send("Other")


async def test_a_recording_that_fails_keeps_the_old_journal(talk):
    await talk("One", script=["1"])
    with pytest.raises(TurnError):
        await talk("One", script=[Problem("authentication", "No key.")])
    assert await talk("One") == ["1"]


async def test_a_recorded_failure_happens_again_once(tmp_path):
    script = [*[Problem("passing", "Busy.", retry_after=0)] * 3, "At last."]
    for live in (True, False):
        async with Recording(FLOW, tmp_path / "j", live, model=ScriptedModel(script)) as chat:
            with pytest.raises(TurnError, match="Busy"):
                await chat.send("One")
            assert (await chat.retry()).text == "At last."


async def test_a_slow_summary_gives_the_same_requests_as_a_recorded_one(talk):
    async def answer(request):
        await asyncio.sleep(0.03 if "summary" in request.system else 0)
        return f"About {len(request.messages)}"

    flow = replace(FLOW, memories=[Memory(summary=Summary(after=4, keep=2))])
    replies = await talk(*"abcde", flow=flow, script=[answer] * 20)
    assert await talk(*"abcde", flow=flow) == replies


async def test_an_interrupted_reply(tmp_path):
    class SlowFake:
        async def complete(self, request, params, on_text):
            on_text("Once upon")
            await asyncio.Future()

    for live in (True, False):
        async with Recording(FLOW, tmp_path / "j", live, model=SlowFake()) as chat:
            async for update in chat.stream("A story, please."):
                if isinstance(update, TextDelta):
                    await chat.interrupt(heard=update.text)
            assert (await chat.transcript())[-1].text == "Once upon"

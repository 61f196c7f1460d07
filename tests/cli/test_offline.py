"""`turnstep prompt` and `turnstep graph`."""

import json

import pytest

from turnstep.adapters.statechart import dot, mermaid
from turnstep.examples import booking

BUSY = """
def handle(ctx):
    ctx.activate(Section("extra", f"From the handler, for {ctx.state['name']}."))
    ctx.transition("next")

def send_email():
    open("sent", "w").close()

flow = Flow(
    "f",
    [Phase("a", lambda: "From code.", handler=handle, actions=[Action(send_email)]), Phase("next")],
    edges=[Edge("a", "next", on="skip", when=Has("name")), Edge("a", "next", when=Has("name"))],
)
"""


@pytest.mark.parametrize("name", ["support", "assistant", "hotel", "booking", "helpdesk"])
def test_the_prompt_and_tools_are_those_that_a_chat_sends(name, server, run):
    shown = json.loads(run("prompt", name, "--json").stdout)
    assert server.requests == []
    run("chat", name, "--model", "openai-chat:m", input="Hello.")
    sent = server.requests[0].body
    assert shown["system"] == sent["messages"][0]["content"]
    assert shown["tools"] == [tool["function"] for tool in sent.get("tools", [])]


def test_data_fills_the_prompt_and_opens_a_guarded_tool(run):
    closed = run("prompt", "booking", "--phase", "confirm")
    assert "Tool confirm_booking" not in closed.stdout
    assert "conditions hold: confirm_booking" in closed.stderr
    data = '{"day": "Friday", "time": "19:00", "guests": 2}'
    opened = run("prompt", "booking", "--phase", "confirm", "--state", data)
    assert "a table for 2 on Friday at 19:00" in opened.stdout
    assert "Tool confirm_booking" in opened.stdout


def test_code_runs_but_nothing_moves_and_no_action_runs(run, write, tmp_path):
    done = run("prompt", write(BUSY), "--state", '{"name": "Ada"}')
    assert done.stdout.startswith("From code.\n\nFrom the handler, for Ada.\n\nTool skip\n")
    assert not (tmp_path / "sent").exists()


def test_code_that_needs_data_says_how_to_give_it(run, write):
    done = run("prompt", write(BUSY))
    assert (done.returncode, done.stdout) == (2, "")
    assert "flow.py:4: KeyError: 'name'" in done.stderr
    assert done.stderr.count("KeyError") == 1
    assert "--state" in done.stderr


def test_a_phase_with_fixed_words_shows_them(run):
    done = run("prompt", "helpdesk", "--phase", "billing.goodbye")
    assert done.stdout == "Thank you for calling Larkspur Broadband. Goodbye!\n"


def test_the_graph_is_mermaid_or_dot(run):
    assert run("graph", "booking").stdout == mermaid(booking.flow.spec)
    assert run("graph", "booking", "--format", "dot").stdout == dot(booking.flow.spec)
    assert run("graph", "booking", "--format", "png").returncode == 2

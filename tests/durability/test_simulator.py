"""The runtime under simulated faults, and the simulator against planted bugs."""

import inspect
import textwrap
from collections import Counter

import pytest

from tests.durability.simulator import Simulation, small_scale
from turnstep.adapters.runtime import archive, dispatcher, ledger, records, requests, session
from turnstep.kernel import Recovered, Upgraded

FAULTS = {"crash", "pause", "outage", "late write", "lost acknowledgement", "hang-up", "restart"}


@pytest.fixture(autouse=True)
def _small_scale():
    with small_scale():
        yield


@pytest.mark.parametrize("first", [0, 250])
def test_no_fault_loses_a_message_or_repeats_a_payment(first):
    runs = [Simulation(seed).run() for seed in range(first, first + 250)]
    events = Counter(type(step.event) for run in runs for step in run.steps)
    assert {fault for run in runs for fault in run.world.faults} >= FAULTS
    assert events[Recovered] > 50 and events[Upgraded] > 5
    assert sum(name == "pay" for run in runs for name, _, _ in run.world.runs) > 50


def test_a_seed_gives_the_same_run_every_time():
    stories = [[Simulation(seed).run().story for seed in range(20)] for _ in range(2)]
    assert stories[0] == stories[1]
    assert len({tuple(story) for story in stories[0]}) == 20


# Each bug is a place in the runtime, the code there, what replaces it, and the complaint.
BUGS = {
    "recovery runs every pending tool again": (
        (session.Session, "take_over"),
        "step(ledger.state, event)\n",
        "step(ledger.state, event)\n"
        "    self.dispatcher.dispatch(after, ledger.state.awaited, ours=True, live=ledger.state)\n",
        "ran twice",
    ),
    "a guest carries out effects": (
        (session.Session, "offer"),
        "ours=not guest, live=None if guest else after",
        "ours=True, live=after",
        "ran twice|more often",
    ),
    "effects start before the write": (
        (session.Session, "offer"),
        "    guest = not ledger.holding",
        "    self.dispatcher.dispatch(after, effects[1:2], ours=True, live=after)\n"
        "    guest = not ledger.holding",
        "ran twice|ran unasked|ran before",
    ),
    "a message gets no receipt until it is answered": (
        (records, "receipts"),
        "found[event.id] = Receipt(event.id, seq)",
        "pass",
        "already being answered",
    ),
    "receipts are not looked up once a turn is over": (
        (requests, "_unless_seen"),
        "follower.conclude(outcome)\n        return None",
        "return event",
        "2 times",
    ),
    "the lease is never renewed": (
        (session.Session, "_renew_if_due"),
        "now >= self._renewal_due or",
        "",
        "taken from it",
    ),
    "an answer is dropped in an outage": (
        (session.Session, "_answer"),
        "await asyncio.sleep(self._lease / HOLDER_CHECKS)",
        "return",
        "still waiting",
    ),
    "every reader takes itself for the holder": (
        (ledger.Ledger, "catch_up"),
        "self.holding = ours and has_work(self.state)",
        "self.holding = has_work(self.state)",
        "ran twice|more often|still waiting|never",
    ),
    "followers do not hear of steps that others took": (
        (session.Session, "catch_up"),
        "every_step=bool(dispatcher.followers)",
        "every_step=False",
        "still waiting",
    ),
    "a snapshot loses the flow's data": (
        (archive.Archive, "latest_saved"),
        "replace(saved.state,",
        "replace(saved.state, data={},",
        "another state",
    ),
    "a turn's outcome goes to everyone who waits": (
        (dispatcher.Dispatcher, "_conclude"),
        " if each.cause == outcome.cause",
        "",
        "not in the journal",
    ),
    "a denial is stored as an approval": (
        (requests, "_needed"),
        "\n    return event\n",
        "\n    return replace(event, result=replace(event.result, approve=True))\n",
        "without its approval",
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    (owner, name), old, new, complaint = BUGS[bug]
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, "The runtime has changed here. Plant this bug anew."
    planted = {}
    exec(source.replace(old, new), function.__globals__, planted)
    monkeypatch.setattr(owner, name, planted[name])
    with pytest.raises(AssertionError, match=complaint) as caught:
        for seed in range(400):
            Simulation(seed).run()
    assert caught.value.__notes__[-1].endswith(f"tests.durability.simulator {seed}")

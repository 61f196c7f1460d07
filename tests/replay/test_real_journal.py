"""The journal that the small local model recorded.

To record it again: pytest tests/replay/test_real_journal.py --turnstep-record -k trip
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.replay import trip
from turnstep import Model
from turnstep.adapters.replay import compare, replay
from turnstep.effects import ModelReply

JOURNAL = Path(__file__).parent / "journals/test_real_journal/test_trip.jsonl"

FINGERPRINT = """
import hashlib, sys
from turnstep.adapters.replay import replay
from turnstep.kernel import encode
digest = hashlib.sha256()
for step in replay(sys.argv[1]):
    digest.update((encode(step.state) + encode(step.effects)).encode())
print(digest.hexdigest())
"""


async def test_trip(recorded):
    messages = [
        ("Hello! I need a holiday.", "destination"),
        ("I have always wanted to see Lisbon.", "length"),
        ("Three days, in May.", "ideas"),
        ("Where can I get a good view of the city?", "ideas"),
        ("And what should I eat? I am vegetarian.", "ideas"),
        ("What shoes should I pack?", "packing"),
        ("Thank you, that is all.", "farewell"),
    ]
    model = Model("local", params={"max_tokens": 200}, timeout=300)
    async with recorded(trip.flow, model=model) as chat:
        for text, phase in messages:
            reply = await chat.send(text)
            assert reply.text
            assert reply.phase == phase
        assert reply.ended
        assert await chat.state() == {"city": "Lisbon", "days": "three", "diet": "vegetarian"}


def test_the_real_model_gave_every_reply():
    results = [getattr(step.event, "result", None) for step in replay(JOURNAL)]
    models = {result.model for result in results if isinstance(result, ModelReply)}
    assert models == {"local:HuggingFaceTB/SmolLM2-360M-Instruct"}


async def test_its_own_flow_leaves_it_unchanged():
    assert (await compare(JOURNAL, trip.flow)).verdict == "unchanged"


def test_every_state_and_effect_is_the_same_under_any_hash_seed():
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", FINGERPRINT, JOURNAL],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in ("0", "1", "4242")
    ]
    fingerprints = {run.communicate()[0] for run in runs}
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert len(fingerprints) == 1

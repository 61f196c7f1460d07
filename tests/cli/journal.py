"""Reads back what the command has stored, through `turnstep export`."""

import msgspec

from tests.cli.command import in_process
from turnstep.effects import Recorded
from turnstep.kernel import Entry, Header, Step, steps


def effects_of(folder, id):
    """Every effect of the conversation in the folder's default store, by replaying it."""
    exported = in_process("export", "--id", id, cwd=folder)
    assert exported.returncode == 0, exported.stderr
    header, *lines = exported.stdout.removesuffix("\n").split("\n")
    entries = [msgspec.json.decode(line, type=Entry) for line in lines]
    replayed = list(steps(msgspec.json.decode(header, type=Header).spec, entries))
    assert all(isinstance(step, Step) for step in replayed), replayed[-1]
    return [effect for step in replayed for effect in step.effects]


def said_in(folder, id):
    """The text of each message."""
    messages = [effect.message for effect in effects_of(folder, id) if isinstance(effect, Recorded)]
    return [message.text for message in messages if message.text]

"""Running conversations on asyncio, against a store that many workers may share.

The kernel decides what a conversation does. This package stores each event before its effects
begin, carries those effects out, and sees that only one worker does so at a time. Here is the way
of `await runtime.conversation("c").send("Hi", id="m1")`:

1. `conversation` has `inputs` make the event `UserSaid`, and makes a `Waiter` for its reply.
2. `requests` looks the id up. A repeat joins its turn or gets the stored reply. This one is new.
3. The `Session` of "c" calls `step`, and its `Cursor` appends the event to the journal. The same
   write takes the conversation's lease, since there is now work to do.
4. The `Dispatcher` starts a job for the effect `CallModel`. The job's answer, `Done` or `Failed`,
   is the next event, and goes through step 3 again.
5. A step has the effect `TurnEnded`. Its write releases the lease, and the waiter gets a `Reply`.

While a turn is open, the runtime's `Poller` renews its lease and looks for what other workers have
written. docs/architecture.md explains the lease protocol.

Time comes in by four modules: `timers` fires those that `schedule` has had stored, `listener` hears
of the turns that they open, `drafts` asks the model early, and `filler` speaks over a slow tool.

Four words for what comes back are kept apart. A store's call has a *result*, a task has an
*answer*, a turn has an *outcome*, and a caller gets a *reply*, which is made from the outcome.
"""

from turnstep.adapters.execution.observers import Observer
from turnstep.adapters.runtime.conversation import Conversation
from turnstep.adapters.runtime.drafts import Draft
from turnstep.adapters.runtime.journals import Journals
from turnstep.adapters.runtime.listener import Listener
from turnstep.adapters.runtime.replies import Filler, Reply, TextDelta, Update
from turnstep.adapters.runtime.runtime import Runtime
from turnstep.adapters.runtime.stream import Stream

__all__ = [
    "Conversation",
    "Draft",
    "Filler",
    "Journals",
    "Listener",
    "Observer",
    "Reply",
    "Runtime",
    "Stream",
    "TextDelta",
    "Update",
]

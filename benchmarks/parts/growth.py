"""What changes as a conversation gets long."""

from functools import partial
from time import process_time

from benchmarks import workload
from benchmarks.contender import Contender, Driver, check
from benchmarks.contenders import ours
from benchmarks.report import Figure, Section, table
from benchmarks.timing import Sampler, duration, interleave, ratio
from benchmarks.workload import CYCLE
from turnstep import Memory
from turnstep.kernel import Start, State, UserSaid, decode, encode, initial_state, step

SHORT, LONG, LONGEST = 100, 10_000, 100_000
FLAT = 1.3
ROUNDS = 25
BATCH = 2 * CYCLE


async def measure() -> Section:
    appending, handling = await _without_window()
    figures = [
        *await _turn_costs("kernel turn", ours.Kernel(), LONG, LONGEST),
        *await _turn_costs("`Runtime` turn", ours.Hosted(), LONG),
        await _state_size(),
        appending,
        Figure(
            "requests that begin with the one before, at `window=40, shrink_to=20`",
            await shared_beginnings(Memory(window=40, shrink_to=20), 1_000),
            "at least",
            85,
            "%",
        ),
    ]
    return Section(figures, handling)


async def shared_beginnings(memory: Memory, turns: int) -> float:
    """Of the requests that follow another in the same phase, the percentage that extend it."""
    kernel = ours.Kernel(memory)
    host, before, extends = kernel.host(), [], []
    for turn in map(workload.turn, range(turns)):
        kernel.model.reply = turn.reply
        await host.talk(turn)
        request = kernel.read(kernel.model.request)
        if before and turn.moves_to is None:
            extends.append(request[: len(before)] == before)
        before = request
    return 100 * sum(extends) / len(extends)


def unwindowed(messages: int) -> State:
    """A state that holds this many. Its turns are prompt-only, so they build no request."""
    state, _ = step(initial_state(ours.support(Memory()).spec), Start(prompt_only=True))
    for number in range(messages // 2):
        state, _ = step(state, _exchange(number))
    check(len(state.histories["main"].messages), messages, "The number of messages")
    return state


async def _turn_costs(what: str, contender: Contender, *lengths: int) -> list[Figure]:
    ids = map(str, range(ROUNDS + len(lengths)))

    async def after(turns: int) -> Sampler:
        driver = await Driver.start(contender, next(ids))
        await driver.advance_to(turns)
        return partial(driver.take, BATCH, process_time)

    async def short() -> float:
        sampler = await after(SHORT)  # A new conversation each time, or it would not stay short.
        return await sampler()

    async with contender:
        samplers = {SHORT: short} | {turns: await after(turns) for turns in lengths}
        times = await interleave(samplers, ROUNDS)
    return [
        Figure(
            f"{what}: cost at {turns:,} turns over cost at {SHORT}",
            ratio(times[turns], times[SHORT]),
            "at most",
            FLAT,
        )
        for turns in lengths
    ]


async def _state_size() -> Figure:
    kernel = ours.Kernel()
    host = kernel.host()
    driver, sizes = Driver(kernel, host.talk), []
    for turns in (SHORT, LONGEST):
        await driver.advance_to(turns)
        sizes.append(len(encode(host.state)))
    measure = f"encoded state: size at {LONGEST:,} turns over size at {SHORT}"
    return Figure(measure, sizes[1] / sizes[0], "at most", FLAT)


async def _without_window() -> tuple[Figure, str]:
    states = {messages: unwindowed(messages) for messages in (SHORT, LONGEST)}
    # Enough to fill a chunk of the history, so that each sample pays for a new one.
    events = [_exchange(number) for number in range(8 * CYCLE)]

    async def append(messages: int) -> float:
        state, began = states[messages], process_time()
        for event in events:
            state, _ = step(state, event)
        return process_time() - began

    times = await interleave({each: partial(append, each) for each in states}, ROUNDS)
    measure = f"appending with no window: cost at {LONGEST:,} messages over cost at {SHORT}"
    figure = Figure(measure, ratio(times[LONGEST], times[SHORT]), "at most", FLAT)
    return figure, _handling(states[LONGEST])


def _handling(state: State) -> str:
    moments = [process_time()]
    text = encode(state)
    moments.append(process_time())
    twin = decode(text, State).unwrap()
    moments.append(process_time())
    check(twin == state, True, "That a decoded state equals its original")
    moments.append(process_time())
    del twin
    moments.append(process_time())
    rows = [
        (what, duration([moments[at + 1] - moments[at]]))
        for at, what in enumerate(("encoded", "decoded", "compared with its copy", "freed"))
    ]
    return table((f"a state of {LONGEST:,} messages is", "in"), rows)


def _exchange(number: int) -> UserSaid:
    turn = workload.turn(number)
    return UserSaid(turn.text, None, turn.moves_to, answered_with=turn.reply)

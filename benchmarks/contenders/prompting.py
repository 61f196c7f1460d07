"""One `ConversationFlow`, as turnstep or Promptise runs it. It gives prompts and calls no model."""

from importlib import import_module
from typing import Any

from benchmarks import workload
from benchmarks.contender import Contender, Talk, check
from benchmarks.workload import IDENTITY, INSTRUCTIONS, PHASES, SYSTEM, Turn

_MODULES = {
    "turnstep": ("turnstep", "turnstep"),
    "Promptise": ("promptise.prompts.flows", "promptise.prompts.blocks"),
}


class Prompting(Contender):
    """With `new_text`, each turn's handler fills a slot with words that no prompt had before."""

    def __init__(self, library: str, *, new_text: bool) -> None:
        super().__init__()
        self.name = library
        self.new_text = new_text

    async def open(self) -> None:
        flows, blocks = map(import_module, _MODULES[self.name])

        def method(name: str) -> Any:
            async def handler(flow: Any, ctx: Any) -> None:
                if self.new_text:
                    ctx.fill_slot("notes", flow.notes)

            own = [blocks.SimpleBlock(name, INSTRUCTIONS[name])]
            if self.new_text:
                own.append(blocks.ContextSlot("notes"))
            return flows.phase(name, initial=name == PHASES[0], blocks=own)(handler)

        body = {"base_blocks": [blocks.SimpleBlock("identity", IDENTITY)], "notes": ""}
        body |= {f"on_{name}": method(name) for name in PHASES}
        self._class = type("Support", (flows.ConversationFlow,), body)

    async def conversation(self, id: str) -> Talk:
        flow = self._class()
        await flow.start()

        async def talk(turn: Turn) -> str:
            flow.notes = turn.text
            prompt = await flow.next_turn(
                turn.text, assistant_message=turn.reply, transition_to=turn.moves_to
            )
            return prompt.text

        return talk

    def verify(self, number: int, reply: object) -> None:
        turn = workload.turn(number)
        wanted = SYSTEM[turn.phase] + (f"\n\n{turn.text}" if self.new_text else "")
        check(reply, wanted, f"The prompt in turn {number} of {self.name}")

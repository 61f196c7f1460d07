"""Prompt blocks as data, and the prompt that they compose to."""

from typing import TypeAlias

from turnstep.effects.value import Value


class _Block(Value, frozen=True):
    name: str
    priority: int


class TextBlock(_Block, frozen=True, tag="text"):
    """Fixed text. No token budget drops one that is `essential`, as an identity is."""

    text: str
    essential: bool = False


class SlotBlock(_Block, frozen=True, tag="slot"):
    """Whatever was filled in under its name, else `default`."""

    default: str = ""


class TemplateBlock(_Block, frozen=True, tag="template"):
    """Text whose `{key}`s come from the phase's data, then the flow's."""

    text: str


class DataBlock(_Block, frozen=True, tag="data"):
    """The data under `keys`, or all of it, as a labelled list."""

    keys: tuple[str, ...] | None = None


class CodeBlock(_Block, frozen=True, tag="code"):
    """Text that the flow's code renders afresh for each prompt. `ref` names that code."""

    ref: str


class GatedBlock(_Block, frozen=True, tag="gated"):
    """`inner`, whenever the code that `ref` names renders anything but the empty string."""

    ref: str
    inner: "BlockSpec"


class GroupBlock(_Block, frozen=True, tag="group"):
    """The parts that are not blank, joined."""

    parts: "tuple[BlockSpec, ...]"
    separator: str = "\n\n"


BlockSpec: TypeAlias = (
    TextBlock | SlotBlock | TemplateBlock | DataBlock | CodeBlock | GatedBlock | GroupBlock
)


class BlockTrace(Value, frozen=True):
    """What one block gave to a prompt. The kernel has no clock, so it leaves the time at 0."""

    name: str
    priority: int
    rendered_length: int
    estimated_tokens: int
    included: bool
    render_time_ms: float = 0.0


class AssembledPrompt(Value, frozen=True):
    """A system prompt, with the names of the blocks in it and of those left out."""

    text: str
    included: list[str]
    excluded: list[str]
    estimated_tokens: int
    block_details: list[BlockTrace]

    def __str__(self) -> str:
        return self.text

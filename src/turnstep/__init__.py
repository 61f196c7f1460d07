"""Multi-phase conversations with language models, decided by one pure reducer."""

from turnstep.adapters.authoring.assembler import PromptAssembler
from turnstep.adapters.authoring.blocks import (
    Composite,
    Conditional,
    ContextSlot,
    Examples,
    Identity,
    OutputFormat,
    Rules,
    Section,
    SimpleBlock,
    StateBlock,
    Template,
    block,
)
from turnstep.adapters.authoring.classes import phase
from turnstep.adapters.authoring.contexts import ToolContext, TurnContext
from turnstep.adapters.authoring.conversation import ConversationFlow
from turnstep.adapters.authoring.declarations import Phase
from turnstep.adapters.authoring.flows import Flow, Team
from turnstep.adapters.authoring.lowering import Block, BlockContext
from turnstep.adapters.authoring.prompts import blocks, prompt
from turnstep.adapters.authoring.tools import Action, Outcome, back, go, stay, tool
from turnstep.adapters.errors import (
    FlowError,
    RejectedError,
    SetupError,
    StoreError,
    TurnError,
    TurnstepError,
)
from turnstep.effects import AssembledPrompt, BlockTrace, Model
from turnstep.kernel.conditions import Above, Below, Equals, Has
from turnstep.kernel.parts import Edge, Limits, Memory, Summary

__all__ = [
    "Above",
    "Action",
    "AssembledPrompt",
    "Below",
    "Block",
    "BlockContext",
    "BlockTrace",
    "Composite",
    "Conditional",
    "ContextSlot",
    "ConversationFlow",
    "Edge",
    "Equals",
    "Examples",
    "Flow",
    "FlowError",
    "Has",
    "Identity",
    "Limits",
    "Memory",
    "Model",
    "Outcome",
    "OutputFormat",
    "Phase",
    "PromptAssembler",
    "RejectedError",
    "Rules",
    "Section",
    "SetupError",
    "SimpleBlock",
    "StateBlock",
    "StoreError",
    "Summary",
    "Team",
    "Template",
    "ToolContext",
    "TurnContext",
    "TurnError",
    "TurnstepError",
    "back",
    "block",
    "blocks",
    "go",
    "phase",
    "prompt",
    "stay",
    "tool",
]

"""Language models: the providers' adapters. `calling` holds the one policy for calling them."""

from turnstep.adapters.models.local import LocalModel
from turnstep.adapters.models.providers import (
    AnthropicModel,
    GeminiModel,
    OllamaModel,
    OpenAIChatModel,
    OpenAIModel,
)

__all__ = [
    "AnthropicModel",
    "GeminiModel",
    "LocalModel",
    "OllamaModel",
    "OpenAIChatModel",
    "OpenAIModel",
]

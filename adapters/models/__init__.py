"""Language models: the providers' adapters, and the one policy for calling them."""

from turnstep.adapters.models.calling import Models
from turnstep.adapters.models.local import LocalModel
from turnstep.adapters.models.names import missing_key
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
    "Models",
    "OllamaModel",
    "OpenAIChatModel",
    "OpenAIModel",
    "missing_key",
]

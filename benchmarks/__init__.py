"""turnstep's benchmarks. docs/benchmarks.md says how to run them and what they show."""

import os

# Set here, since the peers read these as they are imported. Nothing may leave the machine.
os.environ.update(
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
)

"""The `turnstep` command."""

from turnstep.cli.app import main

__all__ = ["main"]

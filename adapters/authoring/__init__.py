"""Writing flows, and running the code in them.

Authors import from `turnstep`. These are the names that a host needs.
"""

from turnstep.adapters.authoring.program import Code, Program, program_of

__all__ = ["Code", "Program", "program_of"]

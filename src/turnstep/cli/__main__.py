"""`python -m turnstep.cli`, for where the `turnstep` script is not on the path."""

from turnstep.cli import main

main()

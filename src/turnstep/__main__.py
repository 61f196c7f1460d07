"""`python -m turnstep`, for where the `turnstep` script is not on the path."""

from turnstep.cli import main

if __name__ == "__main__":
    main()

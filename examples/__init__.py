"""Flows that run as they are. Talk to one with `turnstep chat NAME`."""

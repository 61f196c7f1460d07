"""Hosts to copy: one on the kernel alone, and one that serves a flow over HTTP."""

"""A journal as one HTML page, for stepping through in a browser."""

from turnstep.adapters.viewer.document import page

__all__ = ["page"]

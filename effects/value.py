"""The base of every piece of data that crosses the kernel's boundary."""

from typing import Any, TypeAlias

from msgspec import Struct

Json: TypeAlias = Any
"""None, a bool, a number, a string, or a list or string-keyed dict of those."""

Data: TypeAlias = dict[str, Json]
"""A JSON object. One that a value holds is shared between states, so nobody may change it."""


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """A frozen value with a JSON form.

    Fields at their default are left out of that form, so names, tags and defaults are all part
    of the stored format. Add fields with a default; never change one.

    A value is made of older ones and so is in no cycle, which lets the garbage collector skip it.
    """

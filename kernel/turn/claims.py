"""What `State.spent` holds for a call of a `once_per` tool, such as `refund {"id":"A1"}`.

The model chooses how a value is spelt, so two spellings of one value must make the same claim.
"""

from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from hashlib import sha256
from typing import Annotated

import msgspec

from turnstep.effects import Data, Json
from turnstep.kernel.spec.conditions import as_decimal
from turnstep.kernel.spec.parts import ToolSpec

_EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_LONGEST = 200
_Instant = Annotated[datetime, msgspec.Meta(tz=True)]
_Time = Annotated[time, msgspec.Meta(tz=True)]
_ANY_DAY = date(2000, 1, 2)


def claims(tool: ToolSpec, arguments: Data) -> tuple[str, ...]:
    """A list is claimed element by element, or ["B", "A"] would be new after ["A", "B"]."""
    values = {name: _plain(arguments.get(name), name in tool.decimals) for name in tool.once_per}
    listed = next((name for name, value in values.items() if value and type(value) is list), None)
    each = [values] if listed is None else [values | {listed: item} for item in values[listed]]
    texts = [msgspec.json.encode(value, order="sorted") for value in each]
    short = [text.decode() if len(text) <= _LONGEST else sha256(text).hexdigest() for text in texts]
    return tuple([f"{tool.name} {text}" for text in dict.fromkeys(short)])


def _plain(value: Json, has_decimals: bool) -> Json:
    """With one spelling for each number and instant, so that 5, 5.0 and "5.00" are one value."""
    if isinstance(value, list):
        return [_plain(item, has_decimals) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item, has_decimals) for key, item in value.items()}
    if (has_decimals or not isinstance(value, str)) and (number := as_decimal(value)) is not None:
        return msgspec.Raw(str(number.normalize(_EXACT) or Decimal()).encode())
    with suppress(msgspec.ValidationError, OverflowError):
        return msgspec.convert(value, _Instant).astimezone(UTC)
    with suppress(msgspec.ValidationError):
        return datetime.combine(_ANY_DAY, msgspec.convert(value, _Time)).astimezone(UTC).timetz()
    return value

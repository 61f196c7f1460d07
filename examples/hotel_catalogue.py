"""The made-up Lisbon hotels of the `hotel` example, and their prices. Nothing here is turnstep."""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

Amenity = Literal["breakfast", "gym", "parking", "pets", "pool"]
Feature = Literal["price", "rating", "district", "amenities"]

_FRIDAY, _SATURDAY = 4, 5


@dataclass(frozen=True)
class Hotel:
    """The rates are in euros a night, and the weekend's nights are Friday and Saturday."""

    name: str
    district: str
    rating: float
    sleeps: int
    weekday_rate: int
    weekend_rate: int
    amenities: tuple[Amenity, ...]

    def price(self, check_in: datetime.date, nights: int) -> int:
        days = [(check_in.weekday() + night) % 7 for night in range(nights)]
        weekend = sum(day in (_FRIDAY, _SATURDAY) for day in days)
        return weekend * self.weekend_rate + (nights - weekend) * self.weekday_rate


HOTELS = (
    Hotel("Blue Tile House", "Alfama", 8.9, 2, 95, 120, ("breakfast",)),
    Hotel("Cork Oak Lodge", "Monsanto", 8.1, 5, 80, 90, ("parking", "pets", "pool")),
    Hotel("Ferry Bell Hotel", "Cais do Sodre", 8.4, 3, 130, 165, ("breakfast", "gym")),
    Hotel("Jacaranda Court", "Estrela", 9.2, 4, 170, 210, ("breakfast", "pets", "pool")),
    Hotel("Navigator's Rest", "Belem", 8.7, 4, 140, 150, ("breakfast", "parking", "pool")),
    Hotel("Seventh Hill Palace", "Chiado", 9.5, 3, 290, 340, ("breakfast", "gym", "pool")),
    Hotel("Tram Stop Rooms", "Graca", 7.8, 2, 60, 75, ()),
)


def search(
    check_in: datetime.date,
    nights: int,
    guests: int,
    amenities: Collection[Amenity],
    budget: int | None,
) -> dict[str, int]:
    """The price of the stay at each hotel that fits, cheapest first."""
    prices = {
        hotel.name: hotel.price(check_in, nights)
        for hotel in HOTELS
        if hotel.sleeps >= guests and set(amenities) <= set(hotel.amenities)
    }
    fitting = [name for name in prices if budget is None or prices[name] <= budget]
    return {name: prices[name] for name in sorted(fitting, key=prices.__getitem__)}


def table(prices: dict[str, int], features: Sequence[Feature]) -> str:
    """A Markdown table with a row for each of these hotels."""
    rows = [["hotel", *features], ["---"] * (1 + len(features))]
    for hotel in HOTELS:
        if hotel.name in prices:
            cells: dict[Feature, str] = {
                "price": f"{prices[hotel.name]} euros",
                "rating": f"{hotel.rating} of 10",
                "district": hotel.district,
                "amenities": ", ".join(hotel.amenities) or "none",
            }
            rows.append([hotel.name, *(cells[feature] for feature in features)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

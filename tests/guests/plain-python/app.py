"""An ordinary component, which knows nothing of its host.

componentize-py -d wit -w pantry componentize app -o pantry.wasm
"""

from dataclasses import replace

from componentize_py_types import Err
from wit_world.exports.stock import Item, Place, Place_Fridge, Place_LentTo, Place_Shelf, Unit
from wit_world.imports import store


class WitWorld:
    def greet(self, name: str) -> str:
        return f"Hello, {name}!"

    def setting(self, key: str) -> str | None:
        value: str | None = store.get(key)
        return value


class Stock:
    def restock(self, item: Item, how_many: int | None) -> Item:
        return replace(item, amount=item.amount + (1 if how_many is None else how_many))

    def take(self, item: Item, amount: int) -> Item:
        if amount > item.amount:
            raise Err(f"only {item.amount} left")
        return replace(item, amount=item.amount - amount)

    def measured_in(self, items: list[Item], unit: Unit) -> list[str]:
        return [item.name for item in items if item.unit == unit]

    def tidy(self, place: Place) -> Place:
        if isinstance(place, Place_LentTo):
            return Place_Fridge()
        return Place_Shelf(place.value + 1 if isinstance(place, Place_Shelf) else 0)

    def spell(self, item: Item) -> str:
        return f"{item.amount} of {item.name}, best before {item.best_before or 'never'}"


class Numbers:
    def spread(self, high: int, low: int) -> tuple[int, int]:
        return high + 1, low - 1

    def spell(self, high: int, low: int) -> str:
        return f"{high} {low}"

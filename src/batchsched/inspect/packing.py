"""A cheap mix of node types that holds some tasks, judged by their amounts alone.

This is bin packing with priced bins, so it is a heuristic. A task is worth the least that its
share of any node costs. One node of each type is filled with the dearest tasks first, the type that
holds the most worth for its price is bought, and so on. For a few nodes, each purchase is instead
chosen by playing that rule out to the end. The scheduler has the last word on the result.
"""

import math

import attrs
import numpy as np
from numpy.typing import NDArray

Amounts = NDArray[np.float64]

_FEW_NODES = 24
_FEW_TYPES = 8


@attrs.frozen
class Packing:
    """Classes of equal tasks and types of node.

    Attributes:
        demands: For each class, what one task needs of each resource.
        rooms: For each type, what an empty node has of each.
        most: For each type and class, the most such tasks that a node takes whatever its room.
    """

    demands: Amounts
    rooms: Amounts
    most: Amounts
    prices: Amounts

    def cheapest(self, counts: Amounts) -> list[int]:
        """How many nodes of each type hold so many tasks of each class, if any type takes them."""
        alone = np.array(
            [
                np.minimum(holds(room, self.demands), most)
                for room, most in zip(self.rooms, self.most, strict=True)
            ]
        )
        shares = np.where(alone > 0, (self.prices[:, None] + 1e-9) / np.maximum(alone, 1), math.inf)
        worth = shares.min(axis=0)
        left = np.where(np.isfinite(worth), counts, 0)
        worth = np.where(np.isfinite(worth), worth, 0)
        bought = self._greedily(left, worth)
        if bought.sum() <= _FEW_NODES and 1 < len(self.prices) <= _FEW_TYPES:
            bought = self._looking_ahead(left, worth)
        return [int(count) for count in bought]

    def _fill(self, node_type: int, left: Amounts, worth: Amounts) -> Amounts:
        room, taken = self.rooms[node_type].copy(), np.zeros(len(left))
        offered = np.minimum(left, self.most[node_type])
        while (open_ := (offered > 0) & (self.demands <= room).all(axis=1)).any():
            best = int(np.where(open_, worth, -1).argmax())
            taken[best] = min(offered[best], holds(room, self.demands[best : best + 1])[0])
            room -= taken[best] * self.demands[best]
            offered[best] = 0
        return taken

    def _greedily(self, left: Amounts, worth: Amounts) -> Amounts:
        bought = np.zeros(len(self.prices))
        fills: list[Amounts | None] = [None] * len(bought)
        while left.any():
            # A fill stands for as long as the tasks in it last.
            current = [
                fill if fill is not None and (fill <= left).all() else self._fill(i, left, worth)
                for i, fill in enumerate(fills)
            ]
            best = int((np.array(current) @ worth / (self.prices + 1e-9)).argmax())
            fill, fills = current[best], list(current)
            times = (left[fill > 0] // fill[fill > 0]).min()
            bought[best] += times
            left = left - times * fill
        return bought

    def _looking_ahead(self, left: Amounts, worth: Amounts) -> Amounts:
        bought = np.zeros(len(self.prices))
        while left.any():
            fills = {
                i: fill for i in range(len(bought)) if (fill := self._fill(i, left, worth)).any()
            }
            totals = {}
            for i, fill in fills.items():
                rest = self._greedily(left - fill, worth)
                totals[i] = round(self.prices[i] + rest @ self.prices, 9), rest.sum()
            best = min(totals, key=totals.__getitem__)
            bought[best] += 1
            left = left - fills[best]
        return bought


def holds(room: Amounts, demands: Amounts) -> Amounts:
    """How many tasks of a demand fit in a room. One of the two may be several rows."""
    fitting: Amounts = np.where(demands > 0, room // np.maximum(demands, 1), math.inf).min(axis=-1)
    return np.maximum(fitting, 0)

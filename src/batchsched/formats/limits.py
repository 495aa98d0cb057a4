"""How much input is too much. Each limit is well above what real clusters bring."""

MAX_BYTES = 4 * 2**30
"""Of one file, and of what it unpacks to."""

MAX_PACKING = 250
PACKING_GRACE = 16 * 2**20
"""Beyond `PACKING_GRACE` bytes, a file may unpack to `MAX_PACKING` times its size."""

MAX_DEPTH = 200
"""Lists and mappings within one another."""

MAX_ALIASED = 5_000_000
"""The values that YAML aliases may add to one file. A text counts once more for each 32 letters."""

MAX_REPLICAS = 300_000
"""The pods that all workloads together may expand to."""

MAX_AMOUNT = 10**60
"""Of one resource, in its smallest unit."""

MAX_CARDS = 1024
"""The shared cards of one node."""

MAX_SEARCHED = 10_000
"""The values of an object of an unknown kind that are searched for a pod's template."""

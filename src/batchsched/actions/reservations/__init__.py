"""Reservations: keeping room for a blocked job, while others use it for as long as they safely can.

Waiting jobs stand in one line (`backlog`), which a cycle walks from the front (`line_pass`). For
the first job that cannot start, `search` plays the running tasks' expected ends in order
(`timeline`) and stops at the first moment at which the job would fit. That moment and those nodes
are its `reservation`. A later job may then start only if it is expected to end by that moment, or
if the reserved job would still fit beside it: in resources, in its queue's limits, and under every
filter.

This is right because nothing that starts later can make the reserved moment infeasible: each
start either is gone by then, or was checked against it. So the job starts no later than it was
promised, as long as tasks keep to their estimates. If they have none, the moment is unknown and
counts as infinitely far: every later job is checked, and the reserved nodes drain.
"""

"""Devices and volumes: many kinds of object, folded into the nodes and tasks that they concern.

The objects go into a `Store`. A node then gets the devices and free volumes that it reaches, and a
pod gets its claims with every name resolved, so the core sees neither CEL nor these kinds.
"""

"""Names that have a fixed meaning in Kubernetes and Volcano."""

CPU = "cpu"
MEMORY = "memory"
SLOTS = "pods"
"""Every task takes one."""
ROOT_QUEUE = "root"

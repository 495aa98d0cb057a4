"""Which jobs a cycle tries."""

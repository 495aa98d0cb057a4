"""The guarantees as checks, written from their text and not from the scheduler's code."""

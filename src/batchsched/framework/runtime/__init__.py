"""One cycle, as a few numbered steps."""

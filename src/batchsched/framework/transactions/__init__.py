"""Steps that take effect together or not at all."""

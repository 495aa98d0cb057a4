"""Per-card books and rules, for the plugins that share cards."""

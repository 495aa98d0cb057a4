"""The filters and scorers behind the predicates and nodeorder plugins."""

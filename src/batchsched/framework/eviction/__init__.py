"""The eviction planner: who must go, so that a whole gang has a place."""

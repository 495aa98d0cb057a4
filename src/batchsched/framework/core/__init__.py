"""The state that the planners share."""

"""What plugins and actions are written with."""

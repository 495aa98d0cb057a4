"""What the actions that keep jobs in line share: the line, and a look into the future."""

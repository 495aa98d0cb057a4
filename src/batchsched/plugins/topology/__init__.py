"""Placement by closeness: of nodes in the network, and of the roles of a job."""

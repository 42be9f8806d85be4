"""The coding agents, behind one protocol."""

"""The code host, behind one protocol."""

"""The graph of phases, its gates and its reviews."""

"""One turn of an agent, from its prompt to its recorded answer."""

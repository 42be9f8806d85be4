"""One turn of an agent: its prompt, checkout, sandbox and publishing."""

"""How each system enforces the policy."""

"""The program that runs beside a sandboxed agent, and adds the login to its requests to the model."""

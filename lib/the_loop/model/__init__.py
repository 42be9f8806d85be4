"""The data types that are stored or streamed. Pure."""

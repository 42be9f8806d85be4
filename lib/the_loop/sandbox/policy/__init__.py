"""What a sandboxed program may read, write and inherit."""

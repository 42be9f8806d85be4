"""What every layer uses: JSON structs, errors and string helpers."""

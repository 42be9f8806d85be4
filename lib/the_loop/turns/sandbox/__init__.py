"""What confines a program. The keeper loads part of this, so it stays free of imports."""

"""Which files make up an input, and getting at their bytes."""

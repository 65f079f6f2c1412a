"""Shapes and their overlaps, one module per shape."""

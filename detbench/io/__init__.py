"""Read, validate and write files and tables."""

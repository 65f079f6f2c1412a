"""Error analysis: an error type for every detection and object, and the derived measures."""

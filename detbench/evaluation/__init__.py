"""The scoring entry points, and the result objects that they return."""

"""Exceptions, array helpers, JIT compilation and concurrency."""

"""Validate data, match detections and accumulate metrics, without any I/O."""

"""Hold validated ground truth and detections, with their metadata and provenance."""

"""Input formats. Each is one module that produces `RawBoxes`, and one line in the registry."""

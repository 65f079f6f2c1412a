"""Convert data sets to other formats, with one module per format."""

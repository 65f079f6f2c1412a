"""Analyses of match records: operating points, presence curves, uncertainty and errors."""

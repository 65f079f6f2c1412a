"""Helpers for the tests of output files."""

import os

import pytest


def skip_without_extended_attributes():
    """Skip the test unless the working directory's file system has extended attributes."""
    try:
        os.setxattr(".", "user.test", b"")
    except AttributeError, OSError:
        pytest.skip("needs extended attributes")

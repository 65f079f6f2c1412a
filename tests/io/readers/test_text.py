"""Per-image text files."""

import pytest

import detbench
from support import get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def test_difficult_suffix_and_trailing_score_are_parsed():
    write_file("gt/a.txt", "cat 10 10 50 50\ncat 60 60 90 90 difficult\n")
    write_file("dt/a.txt", "cat 10 10 50 50 0.9\n")
    assert detbench.evaluate("gt", "dt", "voc12").metrics["AP"] == 1


def test_extra_column_is_not_parsed_as_class_name():
    write_file("gt/a.txt", "cat 10 10 50 50\n")
    write_file("dt/a.txt", "cat 0.9 10 10 50 50\ncat 0.8 10 10 50 50 7\n")
    assert "line 2" in get_error_message("gt", "dt")

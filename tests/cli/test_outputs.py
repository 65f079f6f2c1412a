"""Which existing files the commands replace."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from challenges import set_up_challenge
from detbench.io.files.output_kinds import OutputKind, identify_output
from detbench.io.tables.model import Cell
from detbench.io.tables.table import FORMATS, Table
from support import ROOT, STRONG, WEAK, get_error_message, write_file
from synthetic import make_dataset

pytestmark = pytest.mark.usefixtures("working_directory")
SIGNATURE = "coco|ap:101-point|iou:0.5:0.05:0.95|max-dets:1,10,100|gt:7e957e895e7a|detbench:0.1.0"


@pytest.fixture
def inputs():
    dataset, results = make_dataset()
    write_file("gt.json", dataset)
    write_file("dt.json", results)
    return dataset, results


def remove_checksum(path):
    """Replace `path` with a copy of its content, as a checkout from version control does."""
    shutil.copyfile(path, "copy")
    os.replace("copy", path)


def assert_force_is_required(run_cli, arguments, path):
    write_file(path, "original")
    command_result = run_cli(*arguments)
    assert (command_result.status, Path(path).read_text()) == (2, "original")
    assert path in command_result.stderr
    assert "--force" in command_result.stderr
    assert run_cli(*arguments, "--force").status == 0
    assert Path(path).read_bytes() != b"original"


@pytest.mark.parametrize(
    "command",
    [
        *(f"compare -o out.{suffix}" for suffix in ("txt", "tex", "md", "csv", "html")),
        "compare --resamples 20 --figure out.svg",
        *(f"errors --save-{name} out.csv" for name in ("detections", "objects", "images")),
        "eval --save model.pt",
        "threshold --save config.json",
        "threshold --save-curves out.csv",
        "plot --pooled -o out.png",
        "plot --pooled -o out.pdf",
        "report -o index.html",
    ],
)
def test_previous_output_is_replaced_freely_and_other_file_only_with_force(
    run_cli, inputs, command
):
    name, *options = command.split()
    arguments, path = [name, "gt.json", "dt.json", *options], options[-1]
    assert_force_is_required(run_cli, arguments, path)
    first_output = Path(path).read_bytes()
    remove_checksum(path)
    write_file("dt.json", inputs[1][::2])
    assert run_cli(*arguments).status == 0
    assert Path(path).read_bytes() != first_output


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("manifest challenge.yaml -o manifest.json", "manifest.json"),
        ("export challenge.yaml --to evalai -o bundle.zip", "bundle.zip"),
        ("score challenge.yaml entries -o board --private final", "final/leaderboard.md"),
    ],
)
def test_leaderboard_commands_replace_only_their_previous_output(run_cli, command, path):
    set_up_challenge(runs={"team": STRONG})
    arguments = ["leaderboard", *command.split()]
    assert_force_is_required(run_cli, arguments, path)
    for output in (path, *Path().glob("board/leaderboard.*")):
        remove_checksum(output)
    set_up_challenge(runs={"team": WEAK}, title="Changed")
    assert run_cli(*arguments).status == 0


def test_empty_file_and_previous_output_inside_input_directory_are_replaced(run_cli, inputs):
    detbench.convert(inputs[0], to="voc", output="voc")
    detbench.convert(*inputs, to="csv", output="dt.csv")
    write_file("empty.tex", "")
    for output in ("empty.tex", "voc/table.csv", "voc/table.csv"):
        assert run_cli("compare", "voc", "dt.csv", "-o", output).status == 0


def test_rejection_of_one_output_writes_no_other(run_cli, inputs):
    write_file("curves.csv", "original")
    options = "--save", "thresholds.json", "--save-curves", "curves.csv"
    assert run_cli("threshold", "gt.json", "dt.json", *options).status == 2
    assert not Path("thresholds.json").exists()


def test_output_of_another_command_needs_force(run_cli, inputs):
    assert run_cli("errors", "gt.json", "dt.json", "--save-images", "out.csv").status == 0
    assert "table of errors" in run_cli("compare", "gt.json", "dt.json", "-o", "out.csv").stderr


def test_link_to_user_file_needs_force(run_cli, inputs):
    write_file("paper.tex", "original")
    os.symlink("paper.tex", "link.tex")
    assert_force_is_required(
        run_cli, ["compare", "gt.json", "dt.json", "-o", "link.tex"], "paper.tex"
    )
    assert Path("link.tex").is_symlink()


def test_python_calls_do_not_replace_user_file(inputs):
    result = detbench.evaluate(*inputs)
    for save in (
        result.save,
        result.save_curves,
        result.thresholds().save,
        result.errors().objects().save,
    ):
        path = write_file("notes", "original")
        assert "force=True" in get_error_message(path, call=save)
        assert path.read_text() == "original"
        save(path, force=True)
        assert path.read_bytes() != b"original"
        path.unlink()


def test_files_stored_by_earlier_release_are_recognised():
    stored = ROOT / "tests" / "stored" / "v1"
    assert identify_output(stored / "strong.detbench") == OutputKind.RESULT
    assert identify_output(stored / "thresholds.json") == OutputKind.THRESHOLDS


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=20)
@given(st.text("ab%#< ", min_size=1, max_size=30).filter(str.strip), st.booleans())
def test_table_is_recognised_only_without_other_text(format, paragraph, is_separated):
    rows = [[Cell("a|b"), Cell.from_fraction(0.5)]]
    table = Table(["detector", "AP"], rows, caption="Long caption. " * 9, signature=SIGNATURE)
    text = table.to_format(format)
    assert identify_output(write_file("table", text)) == OutputKind.TABLE
    separator = "\n" * is_separated
    paragraph = f"{separator}{paragraph.strip()}\n{separator}"
    for document in (paragraph.lstrip() + text, text + paragraph, text + paragraph + text):
        assert identify_output(write_file("paper", document)) is None


def test_csv_table_has_no_terminal_escape_sequences(run_cli, inputs):
    inputs[0]["categories"][0]["name"] = "\x1b]0;title\x07car"
    write_file("gt.json", inputs[0])
    table = run_cli(
        "compare", "gt.json", "dt.json", "--layout", "classes", "--format", "csv"
    ).stdout
    assert "\\x1b]0;title\\x07car" in table
    assert not {"\x1b", "\x07"} & set(table)

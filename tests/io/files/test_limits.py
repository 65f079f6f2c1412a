"""Input that exceeds a limit is rejected, and its links and entities are never resolved."""

import gzip
import io
import os
import sys
import tarfile
import zipfile

import pytest

import detbench
from support import get_error_message, run_python, write_file
from synthetic import make_dataset, save_detections

pytestmark = pytest.mark.usefixtures("working_directory")
SPACES = b" " * (1 << 24)


def write_sparse_file():
    with open("big.json", "wb") as file:
        file.truncate(17 << 30)
    return "big.json"


def write_gzip_bomb():
    return write_file("big.json.gz", gzip.compress(b"[") + gzip.compress(SPACES) * 256)  # 4 GiB


def write_tar_bomb():
    member = tarfile.TarInfo("big.json")
    member.size = 4 << 30
    return write_file("big.tar.gz", gzip.compress(member.tobuf()) + gzip.compress(SPACES) * 256)


def write_zip_bomb():
    with zipfile.ZipFile("big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(6):
            archive.writestr(f"{index}.txt", SPACES)
    return "big.zip"


def write_nested_json():
    return write_file("deep.json", '[{"image_id": 1, "x": ' + "[" * 1_000_000)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
@pytest.mark.parametrize(
    "write_input",
    [write_sparse_file, write_gzip_bomb, write_tar_bomb, write_zip_bomb, write_nested_json],
)
def test_oversized_input_is_rejected_within_memory_limit(write_input):
    set_memory_limit = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2); "
    )
    command_result = run_python(
        *("-c", set_memory_limit + "from detbench.cli import main; main()"),
        *("check", write_file("gt.json", make_dataset()[0]), write_input()),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
    )
    assert command_result.status == 2
    assert "limit" in command_result.stderr


@pytest.mark.parametrize("limit", ["MAX_MEMBER_COUNT", "MAX_BOXES_PER_IMAGE"])
def test_count_above_limit_is_rejected(monkeypatch, limit):
    ground_truth = detbench.read_ground_truth(make_dataset()[0])
    monkeypatch.setattr(f"detbench.io.files.limits.{limit}", 5)
    assert "limit of 5" in get_error_message(ground_truth, save_detections("text"))


def test_directory_with_symlink_cycle_is_rejected():
    os.symlink(".", save_detections("text") / "cycle")
    assert "limit" in get_error_message(make_dataset()[0], "dt/text")


def test_deeply_nested_xml_and_yaml_are_rejected():
    assert "nested" in get_error_message(write_file("a.xml", "<annotation>" + "<a>" * 5000), [])
    assert "YAML" in get_error_message(write_file("data.yaml", "names: " + "[" * 5000), [])


@pytest.mark.parametrize("definition", ['"cat"', 'SYSTEM "private.txt"'])
def test_xml_entities_are_not_expanded(definition):
    write_file("private.txt", "hidden")
    document = "<annotation><object><name>&e;</name></object></annotation>"
    message = get_error_message(
        write_file("a.xml", f"<!DOCTYPE annotation [<!ENTITY e {definition}>]>{document}"), []
    )
    assert "entities" in message
    assert "hidden" not in message


def test_archive_links_and_parent_paths_are_rejected():
    external_path = write_file("outside.json", make_dataset()[1]).resolve()
    link, parent_path_member = tarfile.TarInfo("dt.json"), tarfile.TarInfo("../dt.json")
    link.type, link.linkname = tarfile.SYMTYPE, str(external_path)
    for member, expected_word in ((link, "link"), (parent_path_member, "outside")):
        with tarfile.open("dt.tar", "w") as archive:
            archive.addfile(member, io.BytesIO())
        assert expected_word in get_error_message(make_dataset()[0], "dt.tar")


def test_data_yaml_in_archive_cannot_refer_to_paths_on_disk(working_directory):
    write_file("labels/a.txt", "0 0.5 0.5 0.1 0.1")
    with zipfile.ZipFile("gt.zip", "w") as archive:
        archive.writestr("data.yaml", f"path: {working_directory}\nval: ../images\nnames: [a]")
    assert "does not exist" in get_error_message("gt.zip", [])

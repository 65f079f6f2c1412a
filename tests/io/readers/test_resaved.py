"""Files that an editor or a spreadsheet has saved again score the same as the originals."""

import csv
import io
import re
import unicodedata

import pytest

import detbench
from bench.exports import DETECTION_WRITERS, GROUND_TRUTH_WRITERS
from support import approx, get_error_message, write_file
from synthetic import (
    compute_expected_metrics,
    get_metric_values,
    make_dataset,
    make_detection_files,
    make_ground_truth_files,
    save_detections,
    save_ground_truth,
)

pytestmark = pytest.mark.usefixtures("working_directory")
FORMATS = [("gt", name) for name in GROUND_TRUTH_WRITERS] + [
    ("dt", name) for name in DETECTION_WRITERS
]


def score_transformed_files(role, name, transform, encoding="utf-8"):
    files = make_ground_truth_files(name) if role == "gt" else make_detection_files(name)
    if role == "gt":
        (ground_truth, options), detections = save_ground_truth(name), save_detections("text")
    else:
        ground_truth, options, detections = make_dataset()[0], {}, save_detections(name)
    for file, content in files.items():
        write_file(
            (ground_truth if role == "gt" else detections) / file,
            transform(content).encode(encoding),
        )
    return get_metric_values(detbench.evaluate(ground_truth, detections, "coco", **options))


@pytest.mark.parametrize(
    ("transform", "encoding"),
    [
        (str, "utf-8-sig"),
        (str, "utf-16"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8"),
        (lambda text: "\n" + text.replace("\n", " \n\n"), "utf-8"),
        (str.rstrip, "utf-8"),
        (lambda text: unicodedata.normalize("NFD", text), "utf-8"),
        (lambda text: text.replace("traffic light", "Traffic_Light"), "utf-8"),
    ],
    ids=["bom", "utf-16", "crlf", "blank-lines", "no-final-newline", "macos-names", "name-case"],
)
@pytest.mark.parametrize(("role", "name"), FORMATS)
def test_encoding_and_whitespace_do_not_change_metrics(role, name, transform, encoding):
    assert score_transformed_files(role, name, transform, encoding) == approx(
        compute_expected_metrics()
    )


def make_separator_transform(separator, decimal="."):
    def transform(text):
        text = re.sub(r"(?<= )(-?\d+)\.(\d+)(?=\s)", rf"\1{decimal}\2", text)
        first_line = text.split("\n")[0].replace("route 66", "")
        number_count = 5 if len(re.findall(r" -?[\d.,]+", first_line)) > 4 else 4
        return "".join(
            separator.join(line.rsplit(" ", number_count)) + "\n" for line in text.splitlines()
        )

    return transform


@pytest.mark.parametrize(
    "transform",
    [
        *map(make_separator_transform, ["\t", ";", ",", ", ", "   "]),
        make_separator_transform(" ", ","),
        make_separator_transform(";", ","),
        lambda text: "# exported labels\n" + text,
        lambda text: "Detections of run 3\n\nclass score a b c d\n" + text,
    ],
)
@pytest.mark.parametrize(
    ("role", "name"), [(role, name) for role, name in FORMATS if name in ("yolo", "text", "devkit")]
)
def test_text_separators_and_titles_do_not_change_metrics(role, name, transform):
    assert score_transformed_files(role, name, transform) == approx(compute_expected_metrics())


def make_csv_transform(transform_cell=str, transform_rows=list, **dialect):
    def transform(text):
        output = io.StringIO()
        cells = [list(map(transform_cell, row)) for row in csv.reader(io.StringIO(text))]
        csv.writer(output, **dialect).writerows(transform_rows(cells))
        return output.getvalue()

    return transform


def use_decimal_comma(cell):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", cell)


@pytest.mark.parametrize(
    "transform",
    [
        make_csv_transform(delimiter=";"),
        make_csv_transform(delimiter="\t"),
        make_csv_transform(quoting=csv.QUOTE_ALL),
        make_csv_transform(use_decimal_comma, delimiter=";"),
        make_csv_transform(use_decimal_comma),
        make_csv_transform(lambda cell: f" {cell} "),
        make_csv_transform(transform_rows=lambda rows: [["My export"], [], *rows, [""] * 9]),
        make_csv_transform(transform_rows=lambda rows: [[*row, "", ""] for row in rows]),
        lambda text: "sep=,\n" + text,
        lambda text: re.sub("filename|xmin|class|score|image_id", lambda m: m[0].upper(), text),
    ],
)
@pytest.mark.parametrize(
    ("role", "name"), [(role, name) for role, name in FORMATS if name.endswith(".csv")]
)
def test_csv_dialect_does_not_change_metrics(role, name, transform):
    assert score_transformed_files(role, name, transform) == approx(compute_expected_metrics())


def test_column_order_and_repeated_header_do_not_change_metrics():
    transform = make_csv_transform(
        transform_rows=lambda rows: [row[::-1] for row in [*rows[:9], rows[0], *rows[9:]]]
    )
    assert score_transformed_files("dt", "table.csv", transform) == approx(
        compute_expected_metrics()
    )


def test_xml_tags_are_case_insensitive():
    def transform(text):
        return re.sub(r"</?\w+>", lambda tag: tag[0].title(), text)

    assert score_transformed_files("gt", "voc", transform) == approx(compute_expected_metrics())


def test_ambiguous_thousands_separator_is_rejected():
    write_file("gt.csv", "filename;class;xmin;ymin;xmax;ymax\na.jpg;cat;1;20;1,200;400\n")
    message = get_error_message("gt.csv", [])
    assert "line 2" in message
    assert "thousands" in message


def test_legacy_encoding_error_recommends_utf8():
    text = make_detection_files("table.csv")[""]
    assert "UTF-8" in get_error_message(
        make_dataset()[0], write_file("dt.csv", text.encode("cp949"))
    )


def test_non_breaking_space_in_image_name_equals_space():
    assert score_transformed_files(
        "gt", "table.csv", lambda text: text.replace(" ", "\xa0", 1)
    ) == approx(compute_expected_metrics())


def test_two_spellings_of_one_image_are_rejected():
    text = make_ground_truth_files("table.csv")[""].replace(".jpg", ".JPG", 1)
    assert "one way" in get_error_message(write_file("gt.csv", text), [])


def test_class_column_with_unknown_heading_is_rejected():
    for name, files in (("gt.csv", make_ground_truth_files), ("dt.csv", make_detection_files)):
        write_file(name, files("table.csv")[""].replace("class", "species"))
    assert "'species'" in get_error_message("gt.csv", "dt.csv")

"""The comparison table and JSON output, in every format."""

import csv
import json
import shutil
import statistics
import subprocess

import pytest
from lxml import html
from markdown_it import MarkdownIt

import detbench
from detbench.io.tables.model import Cell, emphasise_best
from oracles import compute_coco_metrics
from support import (
    GROUND_TRUTH,
    MEDIUM,
    STRONG,
    WEAK,
    approx,
    get_error_message,
    load_json,
    write_file,
)

SPECIAL_NAMES = [
    "a_b & 50%",
    "=1+1",
    "<b>x</b>|*y*",
    "[z] $x^2$ \\relax #1 ~{",
    "-- `q` _u_ www.x.org",
]


@pytest.fixture(scope="module")
def special_name_table():
    comparison = detbench.compare(
        GROUND_TRUTH, dict(zip(SPECIAL_NAMES, [STRONG, MEDIUM, WEAK] * 2)), resamples=50
    )
    return comparison.table(
        baseline=SPECIAL_NAMES[0], extra={SPECIAL_NAMES[1]: {"@note": "+x"}}, metrics=["AP", "AP50"]
    )


def test_emphasise_best_ranks_rounded_values():
    def get_emphases(values, **options):
        return [
            cell.emphasis
            for cell in emphasise_best(list(map(Cell.from_fraction, values)), **options)
        ]

    assert get_emphases([0.4004, 0.3996, 0.3, 0.30001, 0.1]) == [
        "best",
        "best",
        "second",
        "second",
        None,
    ]
    assert get_emphases([0.2, float("nan"), 0.1], lower_is_better=True) == ["second", None, "best"]
    assert get_emphases([0.5]) == [None]


def test_html_and_markdown_escape_detector_names(special_name_table):
    markdown = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(special_name_table.to_markdown())
    )
    for page in (special_name_table.to_html(), markdown):
        cells = html.fromstring(page).xpath("//tbody/tr/td[1]")
        assert [(cell.text, len(cell)) for cell in cells] == [(name, 0) for name in SPECIAL_NAMES]


def test_csv_escapes_formulas_but_not_negative_numbers(special_name_table):
    rows = list(csv.DictReader(special_name_table.to_csv().splitlines()))
    assert (rows[1]["detector"], rows[1]["'@note"]) == ("'=1+1", "'+x")
    change = (
        compute_coco_metrics(load_json(GROUND_TRUTH), load_json(MEDIUM))[0]
        - compute_coco_metrics(load_json(GROUND_TRUTH), load_json(STRONG))[0]
    )
    assert float(rows[1]["AP change"]) == round(100 * change, 1)
    assert special_name_table.to_frame()["AP change"][1] == approx(100 * change)
    assert special_name_table.to_frame()["detector"].tolist() == SPECIAL_NAMES


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_output_compiles(special_name_table, working_directory):
    body = (
        special_name_table.to_latex()
        + detbench.compare(GROUND_TRUTH, {"a": STRONG}, "voc07").table().to_latex()
    )
    write_file(
        "t.tex",
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}",
    )
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout
    assert r"a\_b \& 50\% &" in body
    assert "% coco|ap:101-point" in body


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_wide_latex_table_fits_page_with_graphicx(working_directory):
    comparison = detbench.compare(GROUND_TRUTH, {"a": STRONG, "b": WEAK}, resamples=20)
    body = comparison.table(baseline="b").to_latex()
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    write_file("t.tex", rf"{preamble}\begin{{document}}{body}\end{{document}}")
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout


def test_table_includes_run_deviation_quoted_rows_and_extra_columns(run_cli, working_directory):
    write_file("quoted.csv", "Method;mAP;AP75\nPaper [3];70,5;-\n")
    write_file("extra.csv", "name,Backbone,FPS\nmodel,R50,30\nPaper [3],R101,7.5\n")
    command_result = run_cli(
        *(
            "compare",
            GROUND_TRUTH,
            f"model={STRONG}",
            f"model={MEDIUM}",
            WEAK,
            "--metrics",
            "AP,AP75",
        ),
        *("--quoted", "quoted.csv", "--extra", "extra.csv", "--digits", 2, "--format", "markdown"),
    )
    runs = [
        100 * compute_coco_metrics(load_json(GROUND_TRUTH), load_json(path))[0]
        for path in (STRONG, MEDIUM)
    ]
    lines = command_result.stdout.splitlines()
    assert lines[2] == r"| Paper \[3\]† | R101 | 7.5 | **70.50** | - |"
    assert (
        f"| model | R50 | 30 | <u>{statistics.mean(runs):.2f}</u> ±{statistics.stdev(runs):.2f} |"
        in lines[3]
    )
    assert "Quoted" in command_result.stdout


def test_movers_lists_classes_with_largest_change(run_cli):
    def compute_class_ap(path, class_id):
        return compute_coco_metrics(load_json(GROUND_TRUTH), load_json(path), catIds=[class_id])[0]

    changes = {
        category["name"]: compute_class_ap(MEDIUM, category["id"])
        - compute_class_ap(STRONG, category["id"])
        for category in load_json(GROUND_TRUTH)["categories"]
    }
    command = "compare", GROUND_TRUTH, STRONG, MEDIUM, "--baseline", "strong", "--movers", 1
    rows = [
        line
        for line in run_cli(*command, "--format", "markdown").stdout.split("\n")
        if line[:1] == "|"
    ]
    assert rows[-1].startswith(f"| {min(changes, key=changes.get)} |")
    class_changes_json = json.loads(run_cli(*command, "--json").stdout)["detectors"]["medium"][
        "class_changes"
    ]
    assert class_changes_json == approx(changes)


def test_json_includes_slices_and_tests_of_first_metric(run_cli, working_directory):
    write_file(
        "m.csv",
        "image_id,half\n"
        + "".join(f"{image},{'a' if image <= 30 else 'b'}\n" for image in range(1, 61)),
    )
    arguments = "--metadata m.csv --slice-by half --baseline weak --sign-flip --resamples 20"
    command_result = run_cli(
        "compare", GROUND_TRUTH, STRONG, WEAK, *arguments.split(), "--metrics", "AP50", "--json"
    )
    slice_json = json.loads(command_result.stdout)["slices"]["a"]["strong"]
    strong, weak = (
        compute_coco_metrics(load_json(GROUND_TRUTH), load_json(path), imgIds=list(range(1, 31)))[1]
        for path in (STRONG, WEAK)
    )
    assert slice_json["difference"]["value"] == approx(strong - weak)
    assert slice_json["sign_flip"] == 2 / 2**4  # all four classes improve


def test_csv_reports_small_p_value_instead_of_upper_bound():
    comparison = detbench.compare(GROUND_TRUTH, {"strong": STRONG, "weak": WEAK}, resamples=50)
    row = next(csv.DictReader(comparison.table(baseline="weak").to_csv().splitlines()))
    assert float(row["p"]) < 1e-6


def test_compare_command_writes_json_figure_and_table(run_cli, working_directory):
    command_result = run_cli(
        "compare",
        GROUND_TRUTH,
        STRONG,
        WEAK,
        "--baseline",
        "weak",
        "--figure",
        "f.svg",
        "-o",
        "t.tex",
        "--json",
    )
    strong = json.loads(command_result.stdout)["detectors"]["strong"]
    assert strong["intervals"]["AP"][0] < strong["metrics"]["AP"] < strong["intervals"]["AP"][1]
    assert r"\toprule" in (working_directory / "t.tex").read_text()
    assert "<svg" in (working_directory / "f.svg").read_text()
    assert (
        "input" in run_cli("compare", GROUND_TRUTH, STRONG, "-o", STRONG, "--format", "csv").stderr
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"baseline": "b"}, "detector 'b'"),
        ({"metrics": ["F1"]}, "metric 'F1'"),
        ({"per_class": ["dog"]}, "class 'dog'"),
        ({"quoted": {"x": {"AP": 120}}}, "from 0 to 100, got '120'"),
        ({"quoted": {"x": {"AP": "high"}}}, "from 0 to 100, got 'high'"),
        ({"extra": {"b": {"FPS": 30}}}, "`extra` has a row for 'b'"),
        ({"digits": 13}, "`digits` must be an integer from 0 to 12, got 13"),
    ],
)
def test_table_raises_input_error_for_invalid_option(options, expected):
    comparison = detbench.compare(GROUND_TRUTH, {"a": STRONG})
    assert expected in get_error_message(call=comparison.table, **options)


def test_table_matches_published_yolov8n_metrics(data_directory):
    directory = data_directory / "coco2017-500-yolov8n"
    rows = list(csv.DictReader((directory / "published_metrics.csv").read_text().splitlines()))
    runs = {
        name: directory / f"yolov8n_{name}.json"
        for name in ("{backend}_{imgsz}".format(**row) for row in rows)
    }
    frame = detbench.compare(directory / "instances_val2017_subset.json", runs).table().to_frame()
    for published, actual in zip(rows, frame.to_numpy()):
        assert list(actual[1:7] / 100) == approx(list(map(float, list(published.values())[2:])))


def test_voc_table_matches_reference_ap_of_dpm_and_yolo(data_directory):
    runs = {run: data_directory / "voc2007-dpm" / f"{run}.tar.gz" for run in ("dpm_v3", "dpm_v4")}
    runs |= {run: data_directory / "voc2007-test" / f"{run}.tar.gz" for run in ("yolov2", "yolov3")}
    ground_truth = data_directory / "voc2007-test/VOC2007-test-annotations.tar.gz"
    table = detbench.compare(ground_truth, runs, "voc07").table()
    assert (len(table.header), table.header[-1]) == (22, "mAP")
    expected = load_json(data_directory / "voc2007-dpm/expected_computed.json")
    expected |= load_json(data_directory / "voc2007-test/expected_computed.json")
    assert table.to_frame()["car"].tolist() == approx(
        [100 * expected[run]["car"]["ap_11point"] for run in runs]
    )

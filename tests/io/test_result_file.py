import io
import json
import zipfile

import numpy as np
import pytest

import detbench
from support import GROUND_TRUTH, STRONG, WEAK, get_error_message, load_json, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("protocol", ["coco", "voc07"])
def test_result_round_trips_with_identical_bytes(working_directory, protocol):
    result = detbench.evaluate(GROUND_TRUTH, STRONG, protocol)
    result.save("a.detbench")
    loaded = detbench.load_result("a.detbench")
    loaded.save("b.detbench")
    assert loaded.to_json() == result.to_json()
    assert loaded.thresholds().to_json() == result.thresholds().to_json()
    assert (working_directory / "a.detbench").read_bytes() == (
        working_directory / "b.detbench"
    ).read_bytes()
    assert "boxes" in get_error_message("circle", call=loaded.curve, iou=0.33)


def test_tables_and_figures_are_rebuilt_without_the_inputs(run_cli, working_directory):
    for path in (STRONG, WEAK):
        run_cli("eval", GROUND_TRUTH, path, "--save", f"{path.stem}.detbench")
    saved, inputs = ["strong.detbench", "weak.detbench"], [GROUND_TRUTH, STRONG, WEAK]
    expected = run_cli("compare", *inputs, "--resamples", 50)
    assert expected.status == 0
    assert run_cli("compare", *saved, "--resamples", 50) == expected
    for name, arguments in (("a.svg", saved), ("b.svg", inputs)):
        run_cli("plot", *arguments, "--class", "circle", "-o", name)
    assert (working_directory / "a.svg").read_bytes() == (working_directory / "b.svg").read_bytes()


def test_compare_and_plot_reject_results_of_different_tasks():
    dataset = load_json(GROUND_TRUTH)
    dataset["annotations"].pop()
    result_by_expected_text = {
        "ground truth: gt:": detbench.evaluate(dataset, WEAK),
        "protocols: coco": detbench.evaluate(GROUND_TRUTH, WEAK, "voc12"),
        "max-dets:1,10,100 against max-dets:300": detbench.evaluate(
            GROUND_TRUTH, WEAK, max_dets=300
        ),
    }
    for expected_text, other_result in result_by_expected_text.items():
        results = {"a": detbench.evaluate(GROUND_TRUTH, STRONG), "b": other_result}
        assert expected_text in get_error_message(None, results, call=detbench.compare)
        assert expected_text in get_error_message(
            results, "circle", call=detbench.plot.precision_recall
        )


def get_error_for_modified_member(member_name, transform):
    """Save a result, apply `transform` to one member's bytes, and return the load error."""
    detbench.evaluate(GROUND_TRUTH, STRONG).save("valid.detbench")
    with (
        zipfile.ZipFile("valid.detbench") as source,
        zipfile.ZipFile("modified.detbench", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(
                name, transform(source.read(name)) if name == member_name else source.read(name)
            )
    return get_error_message("modified.detbench", call=detbench.load_result)


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_load_result_rejects_damaged_and_newer_files(working_directory):
    assert "Upgrade" in get_error_for_modified_member(
        "result.json", lambda data: json.dumps({**json.loads(data), "format_version": 99})
    )
    assert "damaged" in get_error_for_modified_member(
        "image.npy", lambda data: encode_npy(np.load(io.BytesIO(data)) + 10**6)
    )
    assert "damaged" in get_error_for_modified_member(
        "scores.npy", lambda data: encode_npy(np.array([print], object))
    )
    truncated_path = write_file(
        "truncated.detbench", (working_directory / "valid.detbench").read_bytes()[:9000]
    )
    assert "damaged" in get_error_message(truncated_path, call=detbench.load_result)
    assert "not a saved result" in get_error_message(STRONG, call=detbench.load_result)


def test_ground_truth_argument_must_match_saved_result(run_cli):
    detbench.evaluate(GROUND_TRUTH, STRONG).save("strong.detbench")
    dataset = load_json(GROUND_TRUTH)
    other_path = write_file("other.json", {**dataset, "annotations": dataset["annotations"][1:]})
    expected = run_cli("compare", GROUND_TRUTH, STRONG)
    assert expected.status == 0
    assert run_cli("compare", GROUND_TRUTH, "strong.detbench").stdout == expected.stdout
    assert "other ground truth" in run_cli("compare", other_path, "strong.detbench").stderr
    assert (
        "does not exist" in run_cli("plot", "missing.json", "strong.detbench", "-o", "a.png").stderr
    )


def test_saved_result_is_plotted_at_any_scored_iou(run_cli, working_directory):
    detbench.evaluate(GROUND_TRUTH, STRONG).save("strong.detbench")
    plot_arguments = "--class", "circle", "--iou", 0.75, "-o"
    run_cli("plot", "strong.detbench", *plot_arguments, "saved.svg")
    run_cli("plot", GROUND_TRUTH, STRONG, *plot_arguments, "evaluated.svg")
    assert (working_directory / "saved.svg").read_bytes() == (
        working_directory / "evaluated.svg"
    ).read_bytes()
    assert "saved result" in run_cli("errors", GROUND_TRUTH, "strong.detbench").stderr

"""Small synthetic inputs that other evaluators mishandle, each with its expected result."""

import json

import pytest

from support import CASES, approx, load_json

FLAG_BY_OPTION = {"max_dets": "--max-dets", "iou_thresholds": "--iou"}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_eval_and_check_give_expected_result(case, run_cli, monkeypatch):
    monkeypatch.chdir(case)
    expected = load_json("expect.json")
    arguments = [role if (case / role).is_dir() else f"{role}.json" for role in ("gt", "dt")]
    if "args" in expected:
        arguments = [*expected["args"][1:], "--json"]
    else:
        arguments += ["--protocol", expected["protocol"], "--json"]
    for option, values in expected.get("options", {}).items():
        arguments += [FLAG_BY_OPTION[option], ",".join(map(str, values))]
    eval_result, check_result = run_cli("eval", *arguments), run_cli("check", *arguments)

    if expected["outcome"] == "error":
        assert (eval_result.status, eval_result.stdout) == (2, "")
        assert check_result.stderr.split("Error")[1:] == eval_result.stderr.split("Error")[1:]
        message = eval_result.stderr
    else:
        assert eval_result.status == check_result.status == 0, eval_result.stderr
        result = json.loads(eval_result.stdout)
        assert result["metrics"]["AP"] == approx(expected["AP"], 1e-9)
        for actual_value, expected_value in zip(
            result["metrics"].values(), expected.get("stats", [])
        ):
            assert actual_value == (
                None if expected_value is None else approx(expected_value, 1e-9)
            )
        assert json.loads(check_result.stdout)["notices"] == result["notices"]
        message = " ".join(result["notices"])
    assert all(phrase.lower() in message.lower() for phrase in expected["mentions"]), message

"""Define `detbench errors`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from detbench.cli import execution
from detbench.cli.options import (
    force_option,
    json_option,
    reading_options,
    score_option,
    scoring_options,
)
from detbench.core.options import get_input_paths
from detbench.io.tables.terminal import Line
lazy from detbench.evaluation import error_tables, result_table
lazy from detbench.evaluation.error_rows import ColumnTable
lazy from detbench.evaluation.evaluate import evaluate
lazy from detbench.io.files.output import (
    check_replaceable,
    check_suffix,
    check_targets,
)
lazy from detbench.io.files.output_kinds import OutputKind

_MAX_CLASS_ROW_COUNT = 10


@click.command("errors", cls=execution.Command, short_help="Break the lost AP down by error type.")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="DT")
@score_option
@click.option("--save-detections", metavar="CSV", help="Write every detection's classification.")
@click.option("--save-objects", metavar="CSV", help="Write every object's classification.")
@click.option("--save-images", metavar="CSV", help="Write every image's counts.")
@force_option
@json_option
@scoring_options
@reading_options
def analyse_errors(
    ground_truth: str,
    detections: str,
    *,
    score: float | None,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Break the lost AP down by type of error, class, size and aspect ratio.

    Confusion, label errors and per-image counts use the threshold --score, which defaults to
    the threshold with the best F1.

    \b
    Example:
      detbench errors gt.json dt.json --save-detections errors.csv
    """
    outputs = [options.pop(f"save_{name}") for name in ("detections", "objects", "images")]
    for output in outputs:
        check_suffix(output, ".csv")
    check_targets(outputs, ground_truth, detections, *get_input_paths(options))
    with execution.display_progress():
        result = evaluate(ground_truth, detections, **options)
        errors = result.errors()
    for output in outputs:
        check_replaceable(output, OutputKind.ERROR_ROWS, force)
    threshold = errors.resolve_score(score)
    row_builders: list[Callable[[], ColumnTable]] = [
        errors.detections,
        errors.objects,
        lambda: errors.images(threshold),
    ]
    for output, build_rows in zip(outputs, row_builders):
        if output:
            build_rows().save(output, force=force)
    if as_json:
        execution.print_json({**errors.to_json(threshold), "notices": result.notices})
        return
    class_table = error_tables.build_class_cost_table(errors)
    sections = {
        "Where AP is lost, in points": [errors.table()],
        "The weakest classes": [replace(class_table, rows=class_table.rows[:_MAX_CLASS_ROW_COUNT])],
        f"The most confused classes, from score {threshold:.3g}": [
            error_tables.build_confusion_table(errors, threshold)
        ],
        "By size and aspect ratio": error_tables.build_band_tables(errors),
        "LRP and calibration": [error_tables.build_quality_table(errors)],
        "Labels to check": [error_tables.build_label_error_table(errors, threshold)],
    }
    for title, tables in sections.items():
        if blocks := [block for table in tables if table.rows for block in (table, Line())]:
            execution.print_blocks(Line(title, "title"), *blocks)
    execution.print_blocks(*result_table.build_footer_lines(result.notices, result.signature))

"""Define `detbench check`."""

from typing import Any

import click

from detbench.cli import execution
from detbench.cli.options import json_option, reading_options, scoring_options
from detbench.io.tables.terminal import Line
lazy from detbench.evaluation import result_table
lazy from detbench.evaluation.evaluate import check
lazy from detbench.utils.exceptions import format_count


@click.command("check", cls=execution.Command, short_help="Check inputs without scoring them.")
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="[DT]", required=False)
@json_option
@scoring_options
@reading_options
def check_inputs(ground_truth: str, detections: str | None, as_json: bool, **options: Any) -> None:
    """Run the checks of `eval` on GT, and on DT if it is given, without printing a score.

    \b
    Example:
      detbench check labels/val runs/detect/val/labels
    """
    with execution.display_progress():
        summary = check(ground_truth, detections, **options)
    if as_json:
        execution.print_json(summary._asdict())
        return
    counts = {
        "image": summary.images,
        "class": summary.classes,
        "object": summary.objects,
        "detection": summary.detections,
    }
    totals = ", ".join(
        format_count(count, noun) for noun, count in counts.items() if count is not None
    )
    execution.print_blocks(
        Line(f"Ready for {summary.protocol}: {totals}."),
        *result_table.build_footer_lines(summary.notices),
    )

"""Define `detbench threshold`."""

from typing import Any

import click

from detbench.cli import execution
from detbench.cli.options import (
    GOAL_OPTION_NAMES,
    create_flag_option,
    force_option,
    goal_options,
    json_option,
    pop_options,
    reading_options,
    scoring_options,
)
from detbench.core.options import get_input_paths
lazy from detbench.analysis.binary import compute_presence_points
lazy from detbench.evaluation import result_table, thresholds
lazy from detbench.evaluation.evaluate import evaluate
lazy from detbench.io.files.output import (
    check_replaceable,
    check_suffix,
    check_targets,
)
lazy from detbench.io.files.output_kinds import OutputKind
lazy from detbench.io.tables.terminal import Block


@click.command(
    "threshold", cls=execution.Command, short_help="Select or evaluate a score threshold."
)
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="DT")
@goal_options
@click.option(
    "--average",
    type=click.Choice(["micro", "macro", "per-class"]),
    help="One threshold for the summed counts (the default) or the mean over classes, or one each.",
)
@click.option("--confidence", type=float, default=0.95, help="The confidence level. Default: 0.95.")
@click.option("--save", metavar="FILE", help="Write the thresholds, to apply to another split.")
@click.option("--apply", metavar="FILE", help="Use saved thresholds, at their IoU.")
@click.option(
    "--save-curves", metavar="FILE", help="Write every class's curve, and the pooled one, as CSV."
)
@create_flag_option(
    "--presence", "Score image-level class presence, with accuracy, MCC and ROC AUC."
)
@force_option
@json_option
@scoring_options
@reading_options
def select_thresholds(
    ground_truth: str,
    detections: str,
    *,
    average: str | None,
    confidence: float,
    save: str | None,
    apply: str | None,
    save_curves: str | None,
    presence: bool,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Select score thresholds for a goal, by default the best F1, at the lowest IoU.

    \b
    Examples:
      detbench threshold val.json val-dt.json --min-precision 0.9 --save t.json
      detbench threshold test.json test-dt.json --apply t.json
    """
    goal = {**pop_options(options, *GOAL_OPTION_NAMES), "confidence": confidence}
    if presence and (save or apply or save_curves or average):
        raise click.UsageError(
            "--save, --apply, --save-curves and --average are for boxes, not for --presence."
        )
    check_suffix(save, ".json")
    check_suffix(save_curves, ".csv")
    check_targets([save, save_curves], ground_truth, detections, apply, *get_input_paths(options))
    with execution.display_progress():
        result = evaluate(ground_truth, detections, **options)
    check_replaceable(save, OutputKind.THRESHOLDS, force)
    check_replaceable(save_curves, OutputKind.CURVES, force)
    if presence:
        rows = compute_presence_points(result.records, **goal)
        report = {"signature": result.signature, "per_class": rows}
        blocks: list[Block] = [thresholds.build_presence_table(rows)]
    else:
        iou = options["iou"] and result.protocol.iou[0]
        selected = result.thresholds(average=average, iou=iou, apply=apply, **goal)
        if save:
            selected.save(save, force=force)
        if save_curves:
            result.save_curves(save_curves, selected.iou, goal.get("beta", 1.0), force=force)
        report, blocks = selected.to_json(), thresholds.build_threshold_blocks(selected)
    if as_json:
        execution.print_json({**report, "notices": result.notices})
    else:
        execution.print_blocks(*blocks, *result_table.build_footer_lines(result.notices))

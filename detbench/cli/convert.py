"""Define `detbench convert`."""

from typing import Any

import click

from detbench.cli import execution
from detbench.cli.options import force_option, reading_options
lazy from detbench.evaluation import result_table
lazy from detbench.io.writers.convert import convert


@click.command(
    "convert",
    cls=execution.Command,
    short_help="Write ground truth or detections in another format.",
)
@click.argument("ground_truth", metavar="GT")
@click.argument("detections", metavar="[DT]", required=False)
@click.option(
    "--to",
    required=True,
    type=click.Choice(["coco", "voc", "yolo", "csv"]),
    help="The format to write.",
)
@click.option(
    "-o", "--output", required=True, metavar="PATH", help="A file; for voc and yolo, a directory."
)
@force_option
@reading_options
def convert_dataset(ground_truth: str, detections: str | None, **options: Any) -> None:
    """Write GT in another format or, if DT is given, write DT to match the converted GT.

    \b
    Examples:
      detbench convert VOCdevkit/VOC2007 --split test --to coco -o voc07.json
      detbench convert VOCdevkit/VOC2007 results/ --split test --to coco -o dt.json
    """
    with execution.display_progress():
        notices = convert(ground_truth, detections, **options)
    execution.print_blocks(*result_table.build_footer_lines(notices))
    execution.print_written_paths(options["output"])

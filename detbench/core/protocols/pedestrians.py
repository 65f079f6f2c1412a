"""Define the pedestrian protocols, which report the log-average miss rate.

Their size ranges are the benchmarks' evaluation setups, which limit height and visibility.
"""

import math
from dataclasses import replace

from detbench.core.protocols.base import SUMMARIES, Metric, Protocol, SizeRange


def _build_miss_rate_metrics(protocol: Protocol) -> list[Metric]:
    names = ["MR", *(f"MR{size_range.suffix}" for size_range in protocol.size_ranges[1:])]
    return [
        Metric(name, "miss rate", size=index, lower_is_better=True)
        for index, name in enumerate(names)
    ]


def _build_crowdhuman_metrics(protocol: Protocol) -> list[Metric]:
    return [
        *_build_miss_rate_metrics(protocol),
        Metric("AP", "from first point"),
        Metric("AR", "recall"),
    ]


SUMMARIES.update(pedestrians=_build_miss_rate_metrics, crowdhuman=_build_crowdhuman_metrics)
CITYPERSONS = Protocol(
    name="citypersons",
    ap_kind="all-point",
    iou=(0.5,),
    max_dets=(1000,),
    size_ranges=(
        SizeRange("reasonable", 50, math.inf, 0.65),
        SizeRange("reasonable_small", 50, 75, 0.65),
        SizeRange("heavy", 50, math.inf, 0.2, 0.65),
        SizeRange("all", 20, math.inf, 0.2),
    ),
    inclusive_pixels=False,
    takes_best_free=True,
    overlap_tie="last",
    score_tie="image",
    ignores="region",
    summary="pedestrians",
    size_measure="height",
    height_margin=1.25,
    only_class=1,
)
KAIST = replace(
    CITYPERSONS,
    name="kaist",
    size_ranges=(SizeRange("reasonable", 55, math.inf, 0.5),),
    height_margin=0.0,
    frame=(5.0, 5.0, 635.0, 507.0),
)
CROWDHUMAN = replace(
    CITYPERSONS,
    name="crowdhuman",
    max_dets=(),
    size_ranges=(SizeRange("all", 0, math.inf),),
    overlap_tie="first",
    summary="crowdhuman",
    height_margin=0.0,
    only_class=None,
    strict=True,
    clips_to_image=True,
    overlap_epsilon=1e-6,
    fppi_sample="first above",
)

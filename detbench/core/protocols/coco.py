"""Define the COCO protocol, as pycocotools scores it."""

from typing import Any

import numpy as np

from detbench.core.protocols.base import (
    SHAPE_DEFAULTS,
    SUMMARIES,
    Metric,
    Protocol,
    SizeRange,
    build_size_metrics,
)


def _build_metrics(protocol: Protocol) -> list[Metric]:
    return [
        Metric("AP", protocol.ap_kind),
        Metric("AP50", protocol.ap_kind, iou=0.5),
        Metric("AP75", protocol.ap_kind, iou=0.75),
        *build_size_metrics(protocol, "AP", protocol.ap_kind),
        *(Metric(f"AR{cap}", "recall", cap=index) for index, cap in enumerate(protocol.max_dets)),
        *build_size_metrics(protocol, "AR", "recall"),
    ]


def _build_keypoint_metrics(protocol: Protocol) -> list[Metric]:
    ap_metrics = [metric for metric in _build_metrics(protocol) if metric.measure != "recall"]
    return [
        *ap_metrics,
        *(metric._replace(name=f"AR{metric.name[2:]}", measure="recall") for metric in ap_metrics),
    ]


def _get_keypoint_defaults(protocol: Protocol) -> dict[str, Any]:
    size_ranges = tuple(
        size_range for size_range in protocol.size_ranges if size_range.name != "small"
    )
    return {"max_dets": (20,), "size_ranges": size_ranges, "summary": "keypoints"}


SUMMARIES.update(coco=_build_metrics, keypoints=_build_keypoint_metrics)
SHAPE_DEFAULTS["coco", "keypoints"] = _get_keypoint_defaults
COCO = Protocol(
    name="coco",
    ap_kind="101-point",
    iou=tuple(np.linspace(0.5, 0.95, 10).tolist()),
    max_dets=(1, 10, 100),
    size_ranges=(
        SizeRange("all", 0.0, 1e10),
        SizeRange("small", 0.0, 32.0**2),
        SizeRange("medium", 32.0**2, 96.0**2),
        SizeRange("large", 96.0**2, 1e10),
    ),
    inclusive_pixels=False,
    takes_best_free=True,
    overlap_tie="last",
    score_tie="image",
    ignores="crowd",
    summary="coco",
)

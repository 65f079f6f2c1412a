"""Define LVIS as the `lvis` package scores it, and the fixed AP of Dave et al. (2021)."""

from dataclasses import replace

from detbench.core.protocols.base import SUMMARIES, Metric, Protocol, build_size_metrics
from detbench.core.protocols.coco import COCO


def _build_metrics(protocol: Protocol) -> list[Metric]:
    return [
        *SUMMARIES["coco"](protocol)[:3],
        *build_size_metrics(protocol, "AP", protocol.ap_kind),
        *(Metric(f"AP{frequency}", protocol.ap_kind, group=frequency) for frequency in "rcf"),
        Metric("AR", "recall"),
        *build_size_metrics(protocol, "AR", "recall"),
    ]


SUMMARIES["lvis"] = _build_metrics
LVIS = replace(
    COCO,
    name="lvis",
    max_dets=(),
    max_per_image=300,
    federated=True,
    ignores="flagged",
    summary="lvis",
)
LVIS_FIXED = replace(LVIS, name="lvis-fixed", max_per_image=0, max_per_class=10_000)

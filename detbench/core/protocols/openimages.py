"""Define the Open Images protocol, where a group-of box matches any detection inside it."""

from dataclasses import replace

from detbench.core.protocols.voc import VOC12

OPEN_IMAGES = replace(
    VOC12,
    name="openimages",
    max_dets=(10_000,),
    inclusive_pixels=False,
    score_tie="image",
    ignores="group",
    score_floor=-10.0,
    federated=True,
)

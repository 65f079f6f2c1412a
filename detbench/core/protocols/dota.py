"""Define the protocol of DOTA task 1: VOC 2007's rules on quadrilaterals."""

from dataclasses import replace

from detbench.core.protocols.voc import VOC07

DOTA = replace(VOC07, name="dota", iou_type="obb", inclusive_pixels=False, strict=True)

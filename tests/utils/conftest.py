import pytest

from oracles import compute_coco_metrics
from support import GROUND_TRUTH, STRONG, load_json


@pytest.fixture(scope="session")
def expected_ap():
    """The AP that pycocotools computes for the sample's strong detector."""
    return compute_coco_metrics(load_json(GROUND_TRUTH), load_json(STRONG))[0]

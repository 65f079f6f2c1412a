import pytest

import detbench


@pytest.fixture
def read_corners():
    """A function that reads ground truth and returns its xyxy coordinates as one flat list."""

    def read_corners(source, **options):
        return detbench.read_ground_truth(source, **options).convert_boxes("xyxy").ravel().tolist()

    return read_corners

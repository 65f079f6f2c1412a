"""Image ids that a table builds from its video and frame columns."""

import pytest

import detbench
from support import get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")


def write_tables(detection_video):
    header = "video,frame,class,x1,y1,x2,y2"
    return (
        write_file("gt.csv", f"{header}\nharbour,1,ship,10,10,50,50\n"),
        write_file("dt.csv", f"{header},score\n{detection_video},1,ship,10,10,50,50,0.9\n"),
    )


@pytest.mark.parametrize("video", ["harbour", "Harbour.mp4"])
def test_frames_of_the_same_video_pair(video):
    assert detbench.evaluate(*write_tables(video), "voc12").metrics["AP"] == 1


def test_frames_of_another_video_raise_input_error():
    message = get_error_message(*write_tables("airport"))
    assert "'airport'" in message
    assert "'harbour'" in message

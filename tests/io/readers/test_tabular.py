"""The meaning of columns in CSV, Parquet and data frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import detbench
from support import approx, get_error_message, write_file

pytestmark = pytest.mark.usefixtures("working_directory")

CORNERS = "xmin,ymin,xmax,ymax"
BOX, OTHER_BOX = "10,20,50,90", "100,20,150,90"
KEYS = ["one,1", "two,1", "two,2"]  # a video and a frame
FIELD_VALUES = {"xmin": 10, "ymin": 20, "xmax": 50, "ymax": 90}
FIELD_VALUES |= {"x": 10, "y": 20, "width": 40, "height": 70}


def write_table(path, *lines):
    return write_file(path, "\n".join(lines))


@pytest.fixture
def ground_truth(working_directory):
    return write_table("gt.csv", f"filename,class,{CORNERS}", f"a.jpg,car,{BOX}")


def build_struct_records(field_names):
    box = {name: FIELD_VALUES.get(name, 1) for name in field_names.split(",")}
    return [
        {"image_id": "a", "category_id": "car", "bbox": box},
        {"image_id": "b", "category_id": None, "bbox": None},
    ]


@pytest.mark.parametrize("library_name", ["pandas", "pyarrow", "polars"])
@pytest.mark.parametrize("field_names", ["ymin,xmin,ymax,xmax", "height,width,x,y"])
def test_struct_box_column_is_read_by_field_name(read_corners, library_name, field_names):
    library = pytest.importorskip(library_name)
    build_table = library.Table.from_pylist if library_name == "pyarrow" else library.DataFrame
    table = build_table(build_struct_records(field_names))
    assert read_corners(table) == [10, 20, 50, 90]
    assert detbench.read_ground_truth(table).images == ("a", "b")
    assert "'p', 'q'" in get_error_message(build_table(build_struct_records("p,q,r,s")), [])


def test_saved_struct_box_column_is_read_by_field_name(read_corners):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    records = build_struct_records("ymin,xmin,ymax,xmax")
    pandas.DataFrame(records).to_csv("text.csv")
    pandas.DataFrame(records).to_parquet("struct.parquet")
    pandas.json_normalize(records).to_csv("flat.csv")
    for path in ("text.csv", "struct.parquet", "flat.csv"):
        assert read_corners(path) == [10, 20, 50, 90]


@pytest.mark.filterwarnings("ignore:Determining the column names")
def test_lazy_frame_is_rejected():
    frame = pytest.importorskip("polars").LazyFrame(build_struct_records("x,y,width,height"))
    assert "collected" in get_error_message(frame, [])


@pytest.mark.parametrize("headings", ["video,frame", "sequence,filename", "path,frame_index"])
def test_image_is_identified_by_video_and_frame(headings):
    write_table("gt.csv", f"{headings},class,{CORNERS}", *(f"{key},car,{BOX}" for key in KEYS))
    write_table("dt.csv", f"{headings},class,{CORNERS},score", f"{KEYS[1]},car,{BOX},0.9")
    result = detbench.evaluate("gt.csv", "dt.csv", "voc12")
    assert len(detbench.read_ground_truth("gt.csv").images) == 3
    assert result.metrics["AP"] == approx(1 / 3)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 11)), min_size=1, max_size=20))
def test_image_count_is_the_number_of_distinct_videos_and_frames(keys):
    records = [{"video": video, "frame": frame, "bbox": [9, 9, 9, 9]} for video, frame in keys]
    frame = pytest.importorskip("pandas").DataFrame(records)
    assert len(detbench.read_ground_truth(frame).images) == len(set(keys))


@pytest.mark.parametrize("headings", ["class_name,class_id", "name,class"])
@pytest.mark.parametrize("label", ["bus", "7"])
def test_classes_pair_by_name_or_by_id(headings, label):
    rows = f"a,car,3,{BOX}", f"a,bus,7,{OTHER_BOX}", "b,No finding,14,,,,"
    write_table("gt.csv", f"image_id,{headings},{CORNERS}", *rows)
    write_table("dt.csv", f"image_id,label,{CORNERS},scores", f"a,{label},{OTHER_BOX},0.9")
    result = detbench.evaluate("gt.csv", "dt.csv", "voc12")
    assert [result.per_class[name]["AP"] for name in ("car", "bus")] == [0, 1]
    assert detbench.read_ground_truth("gt.csv").images == ("a", "b")


@pytest.mark.parametrize("row", ["b,car,,,,", "a,bus,,,,"])
def test_missing_box_is_not_background_if_its_class_or_image_has_boxes(row):
    write_table("gt.csv", f"image_id,class,{CORNERS}", f"a,car,{BOX}", row)
    assert "line 3" in get_error_message("gt.csv", [])


@pytest.mark.parametrize("label", ["car", "2"])
def test_supervision_csv_sink_is_scored(label):
    supervision = pytest.importorskip("supervision")
    write_table("gt.csv", f"frame,class,{CORNERS}", f"0,{label},{BOX}", "1,,,,,")
    for path, key in (("dt.csv", "frame_number"), ("unnamed.csv", "note")):
        with supervision.CSVSink(path) as sink:
            for frame, score in enumerate((0.5, 0.9)):
                detections = supervision.Detections(
                    np.array([[10.0, 20, 50, 90]]),
                    confidence=np.array([score]),
                    class_id=np.array([2]),
                    data={"class_name": np.array(["car"])},
                )
                sink.append(detections, {key: frame})
    assert detbench.evaluate("gt.csv", "dt.csv").metrics["AP"] == approx(1 / 2)
    assert "custom_data" in get_error_message("gt.csv", "unnamed.csv")


def test_four_corners_give_their_bounds(read_corners):
    write_table("gt.csv", "image,x1,y1,x2,y2,x3,y3,x4,y4", "a,36,27,76,57,64,73,24,43")
    assert read_corners("gt.csv") == [24, 27, 76, 73]
    assert detbench.read_ground_truth("gt.csv", iou_type="obb").shapes.iou_type == "obb"


def test_rotation_column_is_rejected_unless_it_is_zero(read_corners):
    header = "image,cx,cy,w,h,angle"
    assert read_corners(write_table("gt.csv", header, "a,50,50,40,20,0")) == [30, 40, 70, 60]
    assert "'angle'" in get_error_message(write_table("gt.csv", header, "a,50,50,40,20,0.5"), [])


def test_every_flag_column_is_read():
    write_table("gt.csv", f"image,{CORNERS},difficult,ignore", f"a,{BOX},0,1", f"b,{BOX},0,0")
    assert detbench.read_ground_truth("gt.csv").difficult.tolist() == [True, False]


def test_unknown_score_heading_is_listed(ground_truth):
    write_table("dt.csv", f"filename,class,{CORNERS},certainty", f"a.jpg,car,{BOX},0.9")
    message = get_error_message(ground_truth, "dt.csv")
    assert "'certainty'" in message
    assert "swapped" not in message


def test_lines_outside_the_table_are_reported():
    header, row = f"filename,class,{CORNERS}", f"a.jpg,car,{BOX}"
    assert "above the header" in get_error_message(write_table("gt.csv", row, header, row), [])
    ground_truth = detbench.read_ground_truth(write_table("gt.csv", header, row, "# end"))
    assert "Skipped 1 comment line in gt.csv." in ground_truth.provenance.notices


def test_class_column_applies_to_prediction_strings():
    write_table("gt.csv", f"image_id,class,{CORNERS}", f"a,car,{BOX}", f"a,bus,{OTHER_BOX}")
    write_table("dt.csv", "image_id,class,PredictionString", "a,car,0.9 10 20 40 70")
    assert detbench.evaluate("gt.csv", "dt.csv").metrics["AP"] == approx(1 / 2)


OPEN_IMAGES_HEADER = "ImageID,LabelName,XMin,XMax,YMin,YMax"


def test_open_images_unknown_group_flag_is_an_ordinary_object():
    write_table("gt.csv", f"{OPEN_IMAGES_HEADER},IsGroupOf", "ab,/m/0a,0.1,0.5,0.1,0.5,-1")
    write_table("dt.csv", f"{OPEN_IMAGES_HEADER},Score", "ab,/m/0a,0.1,0.5,0.1,0.5,0.9")
    labels = write_table("labels.csv", "ImageID,LabelName,Confidence", "ab,/m/0a,1")
    assert detbench.evaluate("gt.csv", "dt.csv", image_labels=labels).metrics["AP"] == approx(1)
    assert not detbench.read_ground_truth("gt.csv").crowd.any()


def test_open_images_machine_generated_labels_are_rejected():
    write_table("gt.csv", f"{OPEN_IMAGES_HEADER},IsGroupOf", "ab,/m/0a,0.1,0.5,0.1,0.5,0")
    labels = write_table("labels.csv", "ImageID,LabelName,Confidence", "ab,/m/0b,0.8")
    assert "neither 0 nor 1" in get_error_message("gt.csv", [], image_labels=labels)


def test_open_images_hierarchy_copies_every_column():
    write_table("gt.csv", f"{OPEN_IMAGES_HEADER},IsGroupOf,difficult", "a,cat,.1,.5,.1,.5,0,1")
    tree = {"Subcategory": [{"LabelName": "animal", "Subcategory": [{"LabelName": "cat"}]}]}
    ground_truth = detbench.read_ground_truth("gt.csv", hierarchy=write_file("tree.json", tree))
    assert ground_truth.difficult.tolist() == [True, True]

"""Export one COCO data set in each tool's format, without any code from detbench.

The benchmark times the readers on these files, and the tests check them.
"""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

type Record = dict[str, Any]
type Files = dict[str, str]  # file name -> content; a single-file format uses the name ""


class Box(NamedTuple):
    stem: str
    class_name: str
    class_index: int
    xywh: list[float]
    image_size: tuple[int, int]
    score: float | None

    @property
    def xyxy(self) -> list[float]:
        x, y, width, height = self.xywh
        return [x, y, round(x + width, 6), round(y + height, 6)]

    @property
    def yolo(self) -> list[float]:
        x, y, width, height = self.xywh
        cxcywh = x + width / 2, y + height / 2, width, height
        return [round(value / length, 12) for value, length in zip(cxcywh, self.image_size * 2)]


class Dataset:
    """The boxes of `results` or, if that is None, of the annotations in the COCO `document`."""

    def __init__(self, document: Record, results: list[Record] | None = None) -> None:
        self.document, self.results = document, results
        self.class_names = [category["name"] for category in document["categories"]]
        self.class_ids = [category["id"] for category in document["categories"]]
        index_by_class = {class_id: index for index, class_id in enumerate(self.class_ids)}
        images = {
            image["id"]: (image["file_name"].rpartition(".")[0], (image["width"], image["height"]))
            for image in document["images"]
        }
        self.image_sizes = dict(images.values())
        self.boxes_by_image: dict[str, list[Box]] = {stem: [] for stem in self.image_sizes}
        for record in document["annotations"] if results is None else results:
            stem, size = images[record["image_id"]]
            index = index_by_class[record["category_id"]]
            box = Box(
                stem, self.class_names[index], index, record["bbox"], size, record.get("score")
            )
            self.boxes_by_image[stem].append(box)

    @property
    def boxes(self) -> Iterator[Box]:
        return (*boxes for boxes in self.boxes_by_image.values())


def _format_lines(rows: Iterable[Iterable[object]]) -> str:
    return "".join(
        " ".join(str(value) for value in row if value is not None) + "\n" for row in rows
    )


def _build_csv_file(rows: Iterable[Iterable[object]]) -> Files:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return {"": buffer.getvalue()}


def export_coco(dataset: Dataset) -> Files:
    return {"": json.dumps(dataset.document if dataset.results is None else dataset.results)}


def export_json_lines(dataset: Dataset) -> Files:
    return {"": "".join(json.dumps(record) + "\n" for record in dataset.results or ())}


def export_ultralytics(dataset: Dataset) -> Files:
    records = [
        {
            "image_id": box.stem,
            "category_id": dataset.class_ids[box.class_index],
            "bbox": box.xywh,
            "score": box.score,
        }
        for box in dataset.boxes
    ]
    return {"": json.dumps(records)}


def export_voc(dataset: Dataset) -> Files:
    files = {}
    for stem, boxes in dataset.boxes_by_image.items():
        width, height = dataset.image_sizes[stem]
        objects = "".join(
            f"\t<object>\n\t\t<name>{escape(box.class_name)}</name>\n\t\t<pose>Unspecified</pose>\n"
            "\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
            + "".join(
                f"\t\t\t<{tag}>{value}</{tag}>\n"
                for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box.xyxy)
            )
            + "\t\t</bndbox>\n\t</object>\n"
            for box in boxes
        )
        files[f"{stem}.xml"] = (
            f"<annotation>\n\t<folder>images</folder>\n\t<filename>{escape(stem)}.jpg</filename>\n"
            f"\t<size>\n\t\t<width>{width}</width>\n\t\t<height>{height}</height>\n"
            f"\t\t<depth>3</depth>\n\t</size>\n{objects}</annotation>\n"
        )
    return files


def export_yolo(dataset: Dataset) -> Files:
    return {
        f"{stem}.txt": _format_lines([box.class_index, *box.yolo, box.score] for box in boxes)
        for stem, boxes in dataset.boxes_by_image.items()
    }


def export_text(dataset: Dataset) -> Files:
    return {
        f"{stem}.txt": _format_lines([box.class_name, box.score, *box.xyxy] for box in boxes)
        for stem, boxes in dataset.boxes_by_image.items()
    }


def export_devkit(dataset: Dataset) -> Files:
    rows_by_file = defaultdict(list)
    for box in dataset.boxes:
        rows_by_file[f"comp4_det_test_{box.class_name}.txt"].append(
            [box.stem, box.score, *box.xyxy]
        )
    return {name: _format_lines(rows) for name, rows in rows_by_file.items()}


def export_table(dataset: Dataset) -> Files:
    header = ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax", "score"]
    rows = [
        [f"{box.stem}.jpg", *box.image_size, box.class_name, *box.xyxy, box.score]
        for box in dataset.boxes
    ]
    column_count = len(header) - 1 if dataset.results is None else len(header)
    return _build_csv_file(row[:column_count] for row in [header, *rows])


def export_retinanet(dataset: Dataset) -> Files:
    empty_rows = [
        [f"{stem}.jpg", *[""] * 5] for stem, boxes in dataset.boxes_by_image.items() if not boxes
    ]
    return _build_csv_file(
        [*empty_rows, *([f"{box.stem}.jpg", *box.xyxy, box.class_name] for box in dataset.boxes)]
    )


def export_kaggle(dataset: Dataset) -> Files:
    rows = [
        [
            stem,
            " ".join(
                str(value)
                for box in boxes
                for value in (dataset.class_ids[box.class_index], box.score, *box.xyxy)
            ),
        ]
        for stem, boxes in dataset.boxes_by_image.items()
    ]
    return _build_csv_file([["image_id", "PredictionString"], *rows])


def export_cvat(dataset: Dataset) -> Files:
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in dataset.class_names)
    lines = ["<annotations>", f"<meta><task><labels>{labels}</labels></task></meta>"]
    for index, (stem, boxes) in enumerate(dataset.boxes_by_image.items()):
        width, height = dataset.image_sizes[stem]
        name = quoteattr(f"{stem}.jpg")
        lines.append(f'<image id="{index}" name={name} width="{width}" height="{height}">')
        for box in boxes:
            corners = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*box.xyxy)
            lines.append(f'<box label={quoteattr(box.class_name)} occluded="0" {corners}></box>')
        lines.append("</image>")
    return {"": "\n".join([*lines, "</annotations>"])}


def export_labelme(dataset: Dataset) -> Files:
    files = {}
    for stem, boxes in dataset.boxes_by_image.items():
        shapes = [
            {
                "label": box.class_name,
                "points": [box.xyxy[2:], box.xyxy[:2]],
                "shape_type": "rectangle",
            }
            for box in boxes
        ]
        sizes = dict(zip(("imageWidth", "imageHeight"), dataset.image_sizes[stem]))
        document = {"shapes": shapes, "imagePath": f"{stem}.jpg", "imageData": None, **sizes}
        files[f"{stem}.json"] = json.dumps(document, indent=2)
    return files


def export_label_studio(dataset: Dataset) -> Files:
    def build_region(box: Box) -> Record:
        percent = [100 * value / length for value, length in zip(box.xywh, box.image_size * 2)]
        value = dict(zip(("x", "y", "width", "height"), percent), rectanglelabels=[box.class_name])
        sizes = dict(zip(("original_width", "original_height"), box.image_size))
        return {"type": "rectanglelabels", "value": value, **sizes}

    tasks = [
        {
            "annotations": [{"result": list(map(build_region, boxes))}],
            "data": {"image": f"/data/upload/3/0badcafe-{stem}.jpg"},
        }
        for stem, boxes in dataset.boxes_by_image.items()
    ]
    return {"": json.dumps(tasks)}


type Writer = Callable[[Dataset], Files]
GROUND_TRUTH_WRITERS: dict[str, Writer] = {
    "coco.json": export_coco,
    "voc": export_voc,
    "yolo": export_yolo,
    "text": export_text,
    "table.csv": export_table,
    "retinanet.csv": export_retinanet,
    "cvat.xml": export_cvat,
    "labelme": export_labelme,
    "label-studio.json": export_label_studio,
}
DETECTION_WRITERS: dict[str, Writer] = {
    "coco.json": export_coco,
    "lines.jsonl": export_json_lines,
    "ultralytics.json": export_ultralytics,
    "yolo": export_yolo,
    "text": export_text,
    "devkit": export_devkit,
    "table.csv": export_table,
    "kaggle.csv": export_kaggle,
}


def save_files(files: Files, path: Path) -> Path:
    (path.parent if "" in files else path).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path / name).write_bytes(content.encode())
    return path

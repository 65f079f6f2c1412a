"""Time each format's reader against globox and supervision, at 1 and 10 times val2017's size."""

import gc
import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

lazy import supervision
lazy from globox import AnnotationSet
lazy from PIL import Image

import detbench
from bench import exports, timing
from bench.suites import BenchmarkContext


def _build_peer_jobs(row_name: str, path: Path, dataset: exports.Dataset) -> dict[str, timing.Job]:
    """Return a job for each peer that reads the format. A job returns the number of boxes."""
    # Both peers open every image for its size, so for YOLO all three readers get real image files.
    image_directory = path.parent / "images"
    read_with_globox = {
        "gt coco.json": partial(AnnotationSet.from_coco, path),
        "gt voc": partial(AnnotationSet.from_pascal_voc, path),
        "gt yolo": partial(AnnotationSet.from_yolo, path, image_folder=image_directory),
        "gt text": partial(AnnotationSet.from_txt, path),
        "gt cvat.xml": partial(AnnotationSet.from_cvat, path),
        "gt labelme": partial(AnnotationSet.from_labelme, path),
        "dt coco.json": partial(
            AnnotationSet.from_coco_results,
            path,
            id_to_label=dict(zip(dataset.class_ids, dataset.class_names)),
            id_to_imageid={image["id"]: image["file_name"] for image in dataset.document["images"]},
        ),
        "dt yolo": partial(AnnotationSet.from_yolo_v5, path, image_folder=image_directory),
        "dt text": partial(AnnotationSet.from_txt, path),
    }.get(row_name)
    dataset_class = supervision.DetectionDataset
    paths = str(image_directory), str(path)
    read_with_supervision = {
        "gt coco.json": partial(dataset_class.from_coco, *paths),
        "gt voc": partial(dataset_class.from_pascal_voc, *paths),
        "gt yolo": partial(dataset_class.from_yolo, *paths, str(path.parent / "data.yaml")),
    }.get(row_name)
    jobs: dict[str, timing.Job] = {}
    if read_with_globox:
        jobs["globox"] = lambda: read_with_globox().nb_boxes()
    if read_with_supervision:
        jobs["supervision"] = lambda: sum(map(len, read_with_supervision().annotations.values()))
    return jobs


def _write_blank_images(dataset: exports.Dataset, directory: Path) -> None:
    (directory / "images").mkdir(parents=True)
    Image.new("RGB", next(iter(dataset.image_sizes.values()))).save(directory / "blank.jpg")
    for stem in dataset.image_sizes:
        shutil.copy(directory / "blank.jpg", directory / "images" / f"{stem}.jpg")
    (directory / "data.yaml").write_text(json.dumps({"names": dataset.class_names}))


def _time_formats(
    context: BenchmarkContext, workload_name: str, with_peers: bool
) -> Iterator[tuple[str, dict[str, timing.Timing]]]:
    _, ground_truth_path, detections_path = context.get_workload(workload_name)
    document = json.loads(ground_truth_path.read_text())
    directory = context.directory / "formats"
    for record in document["annotations"]:
        record["iscrowd"] = 0  # the peers skip crowd annotations
    ground_truth = detbench.read_ground_truth(ground_truth_path)
    # Garbage collection over the writers' millions of records would take longer than the reading.
    gc.disable()
    datasets = {
        "gt": exports.Dataset(document),
        "dt": exports.Dataset(document, json.loads(detections_path.read_text())),
    }
    gc.freeze()
    gc.enable()
    _write_blank_images(datasets["gt"], directory)
    for role, writers in (("gt", exports.GROUND_TRUTH_WRITERS), ("dt", exports.DETECTION_WRITERS)):
        for format_name, export_files in writers.items():
            row_name, is_yolo = f"{role} {format_name}", format_name == "yolo"
            path = exports.save_files(
                export_files(datasets[role]), directory / ("labels" if is_yolo else format_name)
            )
            if role == "gt":
                read_boxes = partial(detbench.read_ground_truth, path)
            else:
                read_boxes = partial(
                    detbench.read_detections, path, ground_truth, class_offset=int(is_yolo)
                )
            jobs = {"detbench": lambda read_boxes=read_boxes: len(read_boxes())}
            if with_peers:
                jobs |= _build_peer_jobs(row_name, path, datasets[role])
                timings = timing.time_jobs(jobs, min(context.round_count, 3))
            else:
                timings = {"detbench": timing.time_job(jobs["detbench"])}
            timing.check_agreement(row_name, timings)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
            yield row_name, timings
    shutil.rmtree(directory)
    gc.unfreeze()


def time_readers(context: BenchmarkContext) -> None:
    """Time reading and validating 37,000 objects, or 500,000 detections, in 5,000 images."""
    names = ("detbench", "globox", "supervision")
    coco_seconds = {}
    timing.print_header("format", *names, "ratio")
    for row_name, timings in _time_formats(context, "coco", with_peers=True):
        coco_seconds[row_name] = timings["detbench"].seconds
        timing.print_row([row_name, *timing.format_comparison(timings, names)])
    if "coco-x10" in context.workload_names:
        timing.print_header("format", "ten times the size", "growth")
        for row_name, timings in _time_formats(context, "coco-x10", with_peers=False):
            growth = f"{timings['detbench'].seconds / coco_seconds[row_name]:.1f}x"
            timing.print_row([row_name, timing.format_seconds(timings["detbench"]), growth])

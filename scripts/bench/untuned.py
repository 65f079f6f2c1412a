"""Inputs that detbench was not tuned for, to detect a sharp increase in time or memory."""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench import implementations, timing, workloads
from bench.suites import BenchmarkContext


def _transform_fields(records: Any, **transforms: Callable[[Any], Any]) -> Any:
    return [
        record | {key: transform(record[key]) for key, transform in transforms.items()}
        for record in records
    ]


def _round_to_float32(value: Any) -> Any:
    return np.float32(value).tolist()


def _generate_variants(context: BenchmarkContext) -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    """Yield each variant's name, ground truth, detections and options for `json.dumps`."""
    _, *paths = context.get_workload("coco")
    dataset, results = (json.loads(path.read_bytes()) for path in paths)

    yield (
        "float32 in full",
        dataset,
        _transform_fields(results, bbox=_round_to_float32, score=_round_to_float32),
        {},
    )
    yield "indented", dataset, results, {"indent": 2}
    yield "sorted keys", dataset, results, {"sort_keys": True}
    format_id = "frame-{}".format
    text_id_records = {
        "images": _transform_fields(dataset["images"], id=format_id),
        "annotations": _transform_fields(dataset["annotations"], image_id=format_id),
    }
    yield "text ids", dataset | text_id_records, _transform_fields(results, image_id=format_id), {}
    yield "shuffled", dataset, random.Random(context.seed).sample(results, len(results)), {}
    yield "ten score levels", dataset, _transform_fields(results, score=lambda s: round(s, 1)), {}
    empty_images = [{"id": 10**6 + index, "width": 640, "height": 480} for index in range(10**6)]
    yield (
        "a million empty images",
        dataset | {"images": dataset["images"] + empty_images},
        results,
        {},
    )
    spec = workloads.WorkloadSpec(1, 1, 20_000, 20_000, (8000, 8000), 40.0, 0.3, has_polygons=False)
    paths = workloads.write_coco(workloads.generate_workload(spec, context.seed), context.directory)
    yield "20,000 objects in one image", *(json.loads(path.read_bytes()) for path in paths), {}


def write_variants(context: BenchmarkContext) -> Iterator[tuple[str, list[Path]]]:
    """Yield each variant's name and its two paths, which the next variant overwrites."""
    paths = [context.directory / name for name in ("gt.json", "dt.json")]
    for name, *documents, json_options in _generate_variants(context):
        for path, document in zip(paths, documents):
            path.write_text(json.dumps(document, **json_options))
        yield name, paths


def time_inputs(context: BenchmarkContext) -> None:
    """Time the 12 metrics on variants of the coco files, warm, with `detbench eval`'s peak MB."""
    names = ("detbench", *implementations.COCO_API_PEERS)

    def time_variant(variant_name: str, paths: Sequence[Path]) -> None:
        supported_names = ["detbench"] if variant_name == "text ids" else names
        jobs = {name: implementations.build_file_job(name, *paths) for name in supported_names}
        timings = timing.time_jobs(jobs, 3)
        timing.check_agreement(variant_name, timings)
        peak = timing.measure_peak_megabytes(implementations.build_detbench_command("eval", *paths))
        timing.print_row([variant_name, *timing.format_comparison(timings, names), f"{peak:.0f}"])

    timing.print_header("input", *names, "ratio", "detbench, MB")
    with ThreadPoolExecutor(1) as pool:  # as in a notebook, where detbench does not fork
        _, *coco_paths = context.get_workload("coco")
        pool.submit(time_variant, "coco, beside another thread", coco_paths).result()
    for variant_name, paths in write_variants(context):
        time_variant(variant_name, paths)

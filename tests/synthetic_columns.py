"""A synthetic data set in the text formats of KITTI, VisDrone, MOTChallenge and WIDER FACE."""

from synthetic import make_dataset

COLUMN_FORMATS = ("kitti", "visdrone", "mot", "widerface")
KITTI_CLASSES = ("Car", "traffic light", "route 66")


def make_column_dataset(name, seed=0):
    """Return a COCO data set and results that the format `name` can hold.

    Every fifth object is a crowd region, except in KITTI, which has no flag for one object.
    """
    dataset, results = make_dataset(seed)
    for index, annotation in enumerate(dataset["annotations"]):
        annotation["iscrowd"] = int(index % 5 == 4 and name != "kitti")
    if name in ("mot", "widerface"):
        for record in dataset["annotations"] + results:
            record["category_id"] = 0
    return dataset, results


def format_line(name, record, frame):
    """Return the line of the COCO `record`, which is a detection if it has a score."""
    x, y, width, height = record["bbox"]
    label, score, is_crowd = record["category_id"], record.get("score"), record.get("iscrowd")
    box, corners = f"{x},{y},{width},{height}", f"{x} {y} {x + width} {y + height}"
    match name, score:
        case "kitti", None:
            return f"{KITTI_CLASSES[label]} 0.25 1 -1.5 {corners} 1.5 1.6 3.9 2.1 1.7 21.3 -1.1"
        case "kitti", _:
            return f"{KITTI_CLASSES[label]} -1 -1 -10 {corners} -1 -1 -1 -99 -99 -99 -10 {score}"
        case "visdrone", None:
            return f"{box},{1 - is_crowd},{label + 1},0,2"
        case "visdrone", _:
            return f"{box},{score},{label + 1},-1,-1"
        case "mot", None:
            return f"{frame},{record['id']},{box},{1 - is_crowd},1,0.75"
        case "mot", _:
            return f"{frame},-1,{box},{score},-1,-1,-1"
        case "widerface", None:
            return f"{x} {y} {width} {height} 2 1 1 {is_crowd} 2 1 "
    return f"{x} {y} {width} {height} {score} "


def make_column_files(name, seed=0):
    """Return path -> text for the directories "gt" and "dt" in the format `name`."""
    dataset, results = make_column_dataset(name, seed)
    files = {}
    for role, records in (("gt", dataset["annotations"]), ("dt", results)):
        for index, image in enumerate(dataset["images"]):
            lines = [
                format_line(name, record, index % 3 + 1)
                for record in records
                if record["image_id"] == image["id"]
            ]
            path = f"{role}/{index:06}.txt"
            if name == "mot":
                path = f"{role}/MOT17-0{index // 3}.txt"
            elif name == "widerface" and role == "gt":
                path = "gt/wider_face_val_bbx_gt.txt"
                lines[:0] = [f"{index // 3}--Event/face_{index}.jpg", str(len(lines))]
            elif name == "widerface":
                path = f"dt/{index // 3}--Event/face_{index}.txt"
                lines[:0] = [f"face_{index}", str(len(lines))]
            files[path] = files.get(path, "") + "".join(f"{line}\n" for line in lines)
    return files

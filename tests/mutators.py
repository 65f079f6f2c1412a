"""Seeded, structure-aware mutations of a set of input files.

A content mutator takes a file's text and a `random.Random`, and returns the mutated text. A file
mutator changes a `FuzzInput` in place.
"""

import copy
import gzip
import io
import json
import re
import tarfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from xml.etree import ElementTree

import yaml

from detbench import registry

NUMBERS = (
    *(0, 1, -1, 2, 255, 2**31, 2**63, -(2**63) - 1, 10**30, 10**400),
    *(0.5, -0.0, 1e-320, 1e18, 1e308, -1e308, float("nan"), float("inf")),
)
STRINGS = (
    *("", " ", "x", "0", "-1", "007", "1.5", "1,5", "1,234", "1e999", "NaN", "true", "None"),
    *("²", "٣", "1_0", "0x10", "a b", "a.jpg", "a\\b", "=1+1", "[1, 2]", "{x}", "%s", "고양이"),
    *('"', "#", "\0", "\n", "\u2028", "\ud800", "9" * 5000),
)
CONTAINERS = ([], {}, [[]], [None], [{}], [1], [1, 2, 3], ["a"] * 4, [[1, 2]] * 4, {"x": 1})
FILE_NAMES = (
    "",
    " ",
    "0",
    "007",
    "²",
    "classes",
    "README",
    "gt",
    "data",
    "a.b",
    "é",
    "Task1_",
    "{x}",
)
SUFFIXES = ("", ".txt", ".TXT", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".gz", ".zip", ".png")
CELL_SEPARATOR = re.compile(r"([,;\t ]+)")
EXTERNAL_PATH = re.compile(rb"(?<![\w.-])(?:/|\.\.|~)[^\s\"']*")


@dataclass
class FuzzInput:
    """The arguments of `evaluate`, with the content of the files that they name.

    Attributes:
        files: relative path -> content.
        sources: the relative paths of the ground truth and the detections.
        options: the keyword arguments.
        history: a description of each mutation so far.
    """

    files: dict[str, bytes]
    sources: list[str]
    options: dict = field(default_factory=dict)
    history: list[str] = field(default_factory=list)


def generate_value(value, rng):
    """Return a replacement for the JSON or YAML `value`: a similar one, or one of any type."""
    if rng.random() < 0.4:
        similar_values = [[value], str(value), {"value": value}]
        if isinstance(value, (list, str)):
            similar_values += [value[:0], value[:1], value[:-1], value * 2, value[::-1]]
        if isinstance(value, str):
            similar_values += [value.upper(), f" {value} "]
        if isinstance(value, dict):
            similar_values += [list(value.values()), list(value)]
        if isinstance(value, (int, float)) and abs(value) < 1e18:
            similar_values += [-value, value + 1, value + 0.5, value * 1000, value / 1000]
        return rng.choice(similar_values)
    return copy.deepcopy(rng.choice(rng.choice([NUMBERS, STRINGS, CONTAINERS, (None, True)])))


def generate_cell(cell, rng):
    """Return a replacement for the text `cell`."""
    return rng.choice(
        [str(rng.choice(NUMBERS)), rng.choice(STRINGS), f"-{cell}", cell[:-1], cell.upper()]
    )


def mutate_tree(root, rng):
    """Return the JSON or YAML value `root` with one field changed, in one record or in all.

    The field is drawn from the distinct key paths, so a rare key is as likely as a frequent one.
    """
    document, slots_by_path = {"root": root}, {}

    def collect_slots(container, path):
        is_mapping = isinstance(container, dict)
        for key, value in container.items() if is_mapping else enumerate(container):
            value_path = (*path, key if is_mapping else None)
            slots_by_path.setdefault(value_path, []).append((container, key))
            if isinstance(value, (dict, list)):
                collect_slots(value, value_path)

    collect_slots(document, ())
    slots = rng.choice(list(slots_by_path.values()))
    slots = slots if rng.random() < 0.25 else [rng.choice(slots)]
    operation = rng.choice(["replace"] * 5 + ["delete", "delete", "duplicate", "rename"])
    value = generate_value(slots[0][0][slots[0][1]], rng)
    other_key = rng.choice([*STRINGS, *(path[-1] for path in slots_by_path)])
    for container, key in reversed(slots):
        if operation == "replace":
            container[key] = value
        elif operation == "delete":
            del container[key]
        elif isinstance(container, list):
            container.insert(key, container[key] if operation == "duplicate" else value)
        else:
            container[other_key] = container.pop(key) if operation == "rename" else container[key]
    return document.get("root")


def mutate_json(text, rng):
    return json.dumps(mutate_tree(json.loads(text), rng))


def mutate_json_lines(text, rng):
    records = mutate_tree(list(map(json.loads, text.splitlines())), rng)
    return "\n".join(map(json.dumps, records if isinstance(records, list) else [records]))


def mutate_yaml(text, rng):
    return yaml.safe_dump(mutate_tree(yaml.safe_load(text), rng), sort_keys=False)


def mutate_xml(text, rng):
    """Change the text, an attribute, the tag or the position of one element, or of all its tag."""
    root = ElementTree.fromstring(text)
    slots_by_tag = {root.tag: [(ElementTree.Element("document"), root)]}
    slots_by_tag[root.tag][0][0].append(root)
    for parent in root.iter():
        for element in parent:
            slots_by_tag.setdefault(element.tag, []).append((parent, element))
    slots = rng.choice(list(slots_by_tag.values()))
    slots = slots if rng.random() < 0.25 else [rng.choice(slots)]
    operation = rng.choice(["replace"] * 4 + ["delete", "delete", "duplicate", "rename", "nest"])
    attribute = rng.choice([None, *slots[0][1].attrib])
    value = generate_cell(slots[0][1].get(attribute, slots[0][1].text or ""), rng)
    other_tag = rng.choice(list(slots_by_tag))
    for parent, element in slots:
        match operation, attribute:
            case "replace", None:
                element[:], element.text = [], value
            case "replace", _:
                element.set(attribute, value)
            case "delete", None:
                parent.remove(element)
            case "delete", _:
                element.attrib.pop(attribute, None)
            case "rename", _:
                element.tag = other_tag
            case _:
                (element if operation == "nest" else parent).append(copy.deepcopy(element))
    return ElementTree.tostring(root, "unicode")


def mutate_cells(text, rng):
    """Change one cell or one column of CSV or of text with fields."""
    # Cells have even indices, and their separators odd ones.
    rows = [CELL_SEPARATOR.split(line) for line in text.splitlines()] or [[""]]
    sampled_row = rng.choice([rows[0], rng.choice(rows)])
    index, other_index = (rng.randrange(0, len(sampled_row), 2) for _ in range(2))
    operation = rng.choice(["replace"] * 4 + ["delete", "duplicate", "swap", "truncate"])
    value = generate_cell(sampled_row[index], rng)
    for row in rng.choice([[sampled_row], [sampled_row], rows, rows[1:]]):
        if max(index, other_index) >= len(row):
            continue
        if operation == "replace":
            row[index] = value
        elif operation == "duplicate":
            row[index:index] = [row[index], *row[1:2]]
        elif operation == "swap":
            row[index], row[other_index] = row[other_index], row[index]
        else:
            del row[index : index + 2 if operation == "delete" else None]
    return "".join("".join(row) + "\n" for row in rows)


def mutate_lines(text, rng):
    """Delete, repeat, insert or reorder lines."""
    lines = text.splitlines() or [""]
    index = rng.randrange(len(lines))
    before, line, after = lines[:index], lines[index], lines[index + 1 :]
    inserted_line = rng.choice([line, lines[0], *STRINGS])
    choices = [before + after, [*before, inserted_line, line, *after], before, [line], lines[::-1]]
    return "\n".join(rng.choice(choices))


def mutate_bytes(content, rng):
    """Truncate, overwrite or transcode `content`, regardless of its format."""
    index = rng.randint(0, len(content))
    return rng.choice(
        [
            b"",
            content[:index],
            content[:index] + rng.randbytes(1) + content[index + 1 :],
            content[:index] + rng.randbytes(4) + content[index + 4 :],
            content * 2,
            b"\xef\xbb\xbf" + content.replace(b"\n", b"\r"),
            content.decode(errors="replace").encode("utf-16"),
        ]
    )


def mutate_parquet(content, rng):
    """Change the values, the type or the name of one column."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    stream = io.BytesIO()
    try:
        columns = mutate_tree(pq.read_table(io.BytesIO(content)).to_pydict(), rng)
        pq.write_table(pa.table(columns), stream)
    except pa.ArrowException, OSError, OverflowError, TypeError, ValueError:
        return mutate_bytes(content, rng)  # Parquet cannot hold the mutated columns
    return stream.getvalue()


MUTATORS_BY_SUFFIX = {
    ".json": [mutate_json],
    ".jsonl": [mutate_json_lines],
    ".odgt": [mutate_json_lines],
    ".xml": [mutate_xml],
    ".yaml": [mutate_yaml],
    ".csv": [mutate_cells, mutate_cells, mutate_lines],
    ".txt": [mutate_cells, mutate_cells, mutate_lines],
    ".ini": [mutate_cells, mutate_lines],
}


def choose_path(fuzz_input, rng):
    """Return a file's path. Each directory and suffix is equally likely, whatever its count."""
    paths_by_group = {}
    for path in map(PurePosixPath, fuzz_input.files):
        paths_by_group.setdefault((path.parent, path.suffix), []).append(str(path))
    return rng.choice(rng.choice(list(paths_by_group.values())))


def mutate_content(fuzz_input, rng):
    path = choose_path(fuzz_input, rng)
    original, suffix = fuzz_input.files[path], PurePosixPath(path).suffix
    content = mutate_bytes(original, rng)
    if suffix == ".parquet":
        content = mutate_parquet(original, rng)
    elif suffix in MUTATORS_BY_SUFFIX and rng.random() < 0.9:
        # A file that is already malformed keeps the byte mutation.
        with suppress(ValueError, ElementTree.ParseError, yaml.YAMLError):
            text = rng.choice(MUTATORS_BY_SUFFIX[suffix])(original.decode("utf-8-sig"), rng)
            content = text.encode(errors="surrogatepass")
    # Readers follow the paths in YAML and in image lists, which must stay inside the input.
    new_paths = set(EXTERNAL_PATH.findall(content)) - set(EXTERNAL_PATH.findall(original))
    if not (new_paths and suffix in (".yaml", ".txt")):
        fuzz_input.files[path] = content
    return f"changed {path}"


def choose_new_path(fuzz_input, path, rng):
    """Return an unused path that differs from `path` in its stem, suffix or directory."""
    path = PurePosixPath(path)
    names = [
        rng.choice(FILE_NAMES) + (path.suffix or ".txt"),
        path.stem + rng.choice(SUFFIXES),
        path.name.upper(),
        f"{path.stem} (1){path.suffix}",
        f"{rng.choice(['train', 'val', 'copy.txt'])}/{path.name}",
    ]
    new_path = path.parent / rng.choice(names)
    is_used = any(
        new_path.is_relative_to(other) or PurePosixPath(other).is_relative_to(new_path)
        for other in fuzz_input.files
    )
    return str(path if is_used else new_path)


def rename_file(fuzz_input, rng):
    path = choose_path(fuzz_input, rng)
    new_path = choose_new_path(fuzz_input, path, rng)
    fuzz_input.files[new_path] = fuzz_input.files.pop(path)
    fuzz_input.sources = [new_path if source == path else source for source in fuzz_input.sources]
    return f"renamed {path} to {new_path}"


def duplicate_file(fuzz_input, rng):
    path = choose_path(fuzz_input, rng)
    new_path = rng.choice([choose_new_path(fuzz_input, path, rng), choose_path(fuzz_input, rng)])
    fuzz_input.files[new_path] = fuzz_input.files[path]
    return f"copied {path} to {new_path}"


def delete_file(fuzz_input, rng):
    path = choose_path(fuzz_input, rng)
    if len(fuzz_input.files) > 1:
        del fuzz_input.files[path]
    return f"deleted {path}"


def replace_source(fuzz_input, rng):
    """Swap the two sources, or replace one with a file or with a file's directory."""
    path = choose_path(fuzz_input, rng)
    ground_truth, detections = fuzz_input.sources
    path = rng.choice([path, str(PurePosixPath(path).parent)])
    fuzz_input.sources = rng.choice(
        [[detections, ground_truth], [path, detections], [ground_truth, path]]
    )
    return f"passed {fuzz_input.sources}"


def force_format(fuzz_input, rng):
    """Name any format, so that readers also receive content that they would not recognise."""
    role = rng.choice(["gt", "dt"])
    fuzz_input.options[f"{role}_format"] = name = rng.choice(registry.get_format_names(role))
    return f"passed {role}_format={name!r}"


def pack_members(members, suffix):
    """Return the (name, content) `members` as an archive, with no timestamp in it."""
    stream = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(stream, "w") as archive:
            for name, content in dict(members).items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return stream.getvalue()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue() if suffix == ".tar" else gzip.compress(stream.getvalue(), mtime=0)


def archive_source(fuzz_input, rng):
    """Replace a source with an archive, which may be corrupt or have conflicting members."""
    index, suffix = rng.randrange(2), rng.choice([".zip", ".tar", ".tar.gz", ".gz"])
    source = fuzz_input.sources[index]
    members = [
        item for item in fuzz_input.files.items() if PurePosixPath(item[0]).is_relative_to(source)
    ]
    if suffix == ".gz" and source in fuzz_input.files:
        path, content = source + suffix, gzip.compress(fuzz_input.files[source], mtime=0)
    else:
        if members and rng.random() < 0.3:
            name, content = rng.choice(members)
            names = [name, name.upper(), f"{name}/a.txt", f"./{name}", name.replace("/", "\\")]
            members.insert(rng.randint(0, len(members)), (rng.choice(names), content))
        path, content = f"archive{index}{suffix}", pack_members(members, suffix)
    fuzz_input.files[path] = mutate_bytes(content, rng) if rng.random() < 0.4 else content
    fuzz_input.sources[index] = path
    return f"packed {source} as {path}"


WEIGHT_BY_MUTATOR = {
    mutate_content: 20,
    rename_file: 2,
    duplicate_file: 2,
    delete_file: 1,
    replace_source: 1,
    force_format: 1,
    archive_source: 2,
}


def mutate_input(original, rng):
    """Return a copy of the `FuzzInput` `original` after one to three mutations."""
    fuzz_input = copy.deepcopy(original)
    mutators, weights = zip(*WEIGHT_BY_MUTATOR.items())
    for mutate in rng.choices(mutators, weights, k=rng.choice([1, 1, 1, 2, 3])):
        fuzz_input.history.append(mutate(fuzz_input, rng))
    return fuzz_input

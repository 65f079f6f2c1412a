"""Lists of class names: one per line, or the `names` of a YOLO data.yaml."""

from typing import Any

lazy import yaml

from detbench.io.files import numbers
from detbench.io.files.nodes import FileNode
from detbench.utils.categorical import Id
from detbench.utils.exceptions import InputError, format_value

_MAX_CLASS_COUNT = 100_000


def load_yaml(file: FileNode) -> dict[str, Any]:
    """Load a YAML or JSON `file` with every scalar as a string, so that "no" is not a boolean.

    Returns:
        The top-level mapping. Any other top-level value is returned under the key "names".

    Raises:
        InputError: if the file is not valid YAML.
    """
    try:
        document = yaml.load(file.read_text(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file.path} is not valid YAML: {str(error)[:300]}") from None
    return document if isinstance(document, dict) else {"names": document}


def _generate_class_names(value: Any, file: FileNode) -> list[str]:
    """Return the names that Ultralytics gives to the classes of a data.yaml with only `nc`."""
    class_count = numbers.parse_integer(str(value))
    if class_count is None or not 0 < class_count <= _MAX_CLASS_COUNT:
        raise InputError(
            f"{file.path}: nc is {format_value(value)}. "
            f"Set it to a class count from 1 to {_MAX_CLASS_COUNT:,}, or list the names."
        )
    return [f"class_{index}" for index in range(class_count)]


def read_class_names(file: FileNode) -> dict[Id, str]:
    """Read class names from a text, YAML or JSON `file`.

    Returns:
        Class id -> name. A list is numbered from 0; the keys of a mapping can also be names.

    Raises:
        InputError: if the file holds neither a list of names nor a mapping to names.
    """
    names: Any
    if file.suffix in (".yaml", ".yml", ".json"):
        config = load_yaml(file)
        names = config.get("names", config)
        if "nc" in config and not config.get("names"):
            names = _generate_class_names(config["nc"], file)
    else:
        names = file.read_lines()
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise InputError(f"{file.path} must list class names, or map class ids to them.")
    return {
        key if (class_id := numbers.parse_integer(key)) is None else class_id: name
        for key, name in names.items()
    }

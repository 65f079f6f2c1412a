"""Find the ground-truth image of each image id or file name."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from detbench.io.files.images import get_image_stem, remove_image_suffix
from detbench.utils.categorical import Id, look_up_indices

UNKNOWN = -1
_MAX_PATH_DEPTH = 8  # the number of trailing components that are compared


class ImageLookup(NamedTuple):
    """The result of one strategy for finding images.

    Attributes:
        match_by: whether the queries were compared with ids or with file names.
        indices: each query's image index, or `UNKNOWN` if it matches no image or is ambiguous.
        is_exact: False if leading zeros, letter case or the type of a number were ignored.
    """

    match_by: Literal["id", "name"]
    indices: list[int]
    is_exact: bool

    @property
    def match_count(self) -> int:
        """The number of queries that match an image."""
        return len(self.indices) - self.indices.count(UNKNOWN)


def find_images(
    queries: Sequence[Id],
    index_by_image: Mapping[Id, int],
    file_names: Mapping[Id, str],
    names_first: bool,
) -> ImageLookup:
    """Find images by id or by file name, whichever matches more of `queries`.

    Args:
        queries: distinct image ids or file names. An empty sequence gives empty indices.
        index_by_image: image id -> index, for every image.
        file_names: image id -> file name, where one is stated.
        names_first: whether file names win a tie.
    """
    strategies: list[Callable[[], ImageLookup]] = [
        lambda: find_images_by_id(queries, index_by_image),
        lambda: find_images_by_name(queries, index_by_image, file_names),
    ]
    return _select_best_lookup(find() for find in (strategies[::-1] if names_first else strategies))


def find_images_by_id(queries: Sequence[Id], index_by_image: Mapping[Id, int]) -> ImageLookup:
    """Find `queries` in `index_by_image` exactly, or as numbers if that matches more."""
    exact_lookup = ImageLookup("id", look_up_indices(queries, index_by_image), True)
    if UNKNOWN not in exact_lookup.indices:
        return exact_lookup
    numeric_ids = [(key, index) for key, index in index_by_image.items() if str(key).isdigit()]
    return _select_best_lookup(
        [exact_lookup, ImageLookup("id", _match_keys(queries, numeric_ids, _normalize_stem), False)]
    )


def find_images_by_name(
    queries: Sequence[Id], index_by_image: Mapping[Id, int], file_names: Mapping[Id, str]
) -> ImageLookup:
    """Find `queries` by full name, path without suffix, stem, normalised stem or trailing path.

    The text ids in `index_by_image` count as names, and precede `file_names`, which annotation
    editors often leave stale.
    """
    text_ids = [(key, index) for key, index in index_by_image.items() if isinstance(key, str)]
    stated_names = [
        (name, index_by_image[key]) for key, name in file_names.items() if key in index_by_image
    ]
    if not (text_ids or stated_names):
        return ImageLookup("name", [UNKNOWN] * len(queries), False)

    def generate_lookups() -> Iterator[ImageLookup]:
        for get_key in (str, _remove_suffix, _get_stem, _normalize_stem):
            for names in filter(None, (text_ids, stated_names)):
                indices = _match_keys(queries, names, get_key)
                yield ImageLookup("name", indices, get_key is not _normalize_stem)
        if any("/" in name or "\\" in name for name, _ in text_ids + stated_names):
            yield ImageLookup(
                "name", _match_trailing_paths(queries, text_ids + stated_names), False
            )

    return _select_best_lookup(generate_lookups())


def _select_best_lookup(lookups: Iterable[ImageLookup]) -> ImageLookup:
    """Return the first lookup with the most matches, stopping at one that matches every query."""
    partial_lookups = []
    for lookup in lookups:
        if UNKNOWN not in lookup.indices:
            return lookup
        partial_lookups.append(lookup)
    return max(partial_lookups, key=lambda lookup: lookup.match_count)


def _match_keys(
    queries: Sequence[Id], entries: Iterable[tuple[Id, int]], get_key: Callable[[Id], object]
) -> list[int]:
    """Return the index of the (name, index) entry that has each query's key.

    A key that two images or two different queries share gives `UNKNOWN`.
    """
    index_by_key: dict[object, int] = {}
    for name, index in entries:
        if index_by_key.setdefault(key := get_key(name), index) != index:
            index_by_key[key] = UNKNOWN
    keys = list(map(get_key, queries))
    query_counts = Counter(dict(zip(map(str, queries), keys)).values())
    return [index_by_key.get(key, UNKNOWN) if query_counts[key] == 1 else UNKNOWN for key in keys]


def _match_trailing_paths(queries: Sequence[Id], entries: Iterable[tuple[str, int]]) -> list[int]:
    """Return the index of the (path, index) entry that shares most last components with each query.

    Ultralytics' validator names the file of day/x.jpg day_x.txt, so that spelling matches too.
    A tie between two images, or between two queries for one image, gives `UNKNOWN`.
    """
    index_by_key: dict[str, int] = {}
    for name, index in entries:
        for path in _list_trailing_paths(name):
            for key in (path, path.replace("/", "_")):
                if index_by_key.setdefault(key, index) != index:
                    index_by_key[key] = UNKNOWN
    keys = [
        next(filter(index_by_key.__contains__, _list_trailing_paths(query)), "")
        for query in queries
    ]
    matches = [(index_by_key.get(key, UNKNOWN), len(key)) for key in keys]
    match_counts, max_lengths = Counter(matches), dict(sorted(matches))
    return [
        index if length == max_lengths[index] and match_counts[index, length] == 1 else UNKNOWN
        for index, length in matches
    ]


def _list_trailing_paths(value: Id) -> list[str]:
    """Return "a/b/c", "b/c" and "c" for "a/b/c.jpg"."""
    components = [name for name in _remove_suffix(value).split("/")[-_MAX_PATH_DEPTH:] if name]
    return ["/".join(components[start:]) for start in range(len(components))]


def _remove_suffix(value: Id) -> str:
    return remove_image_suffix(str(value))


def _get_stem(value: Id) -> str:
    return get_image_stem(str(value))


def _normalize_stem(value: Id) -> Id:
    """Return the stem as an integer, or else case-folded. Ultralytics writes 000139 as 139."""
    if not isinstance(value, str):
        return value
    stem = get_image_stem(value)
    return int(stem) if stem.isascii() and stem.isdigit() and len(stem) < 400 else stem.casefold()

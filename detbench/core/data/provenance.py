"""Record the source of a set of boxes, and how it was read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from detbench.utils.arrays import BoolArray, Int64Array
from detbench.utils.categorical import CategoricalColumn
from detbench.utils.exceptions import ValidationErrors, format_value


@dataclass(frozen=True)
class RecordLocator:
    """Maps a row index to its file and record number, for messages.

    Attributes:
        noun: the name of a record, such as "line".
        numbers: each row's record number; None to number the rows of each file consecutively.
        first_number: the number of a file's first record, if `numbers` is None.
        files: the file names; empty if messages need not name a file.
        file_starts: the index of each file's first row.
    """

    noun: str = "row"
    numbers: Sequence[int] | None = None
    first_number: int = 0
    files: Sequence[str] = ()
    file_starts: Sequence[int] | Int64Array = (0,)

    def __call__(self, row: int) -> str:
        """Return the location of `row`, as in "a.txt, line 3"."""
        file_index = int(np.searchsorted(self.file_starts, row, side="right")) - 1
        default_number = row - self.file_starts[file_index] + self.first_number
        record = f"{self.noun} {default_number if self.numbers is None else self.numbers[row]}"
        return f"{self.files[file_index]}, {record}" if self.files else record


_DEFAULT_LOCATOR = RecordLocator()


@dataclass(frozen=True)
class Provenance:
    """The source of validated boxes, and how they were read.

    Attributes:
        name: the path, or a description of an input in memory.
        locate_row: returns a row's file and record number.
        layout_option: the option that sets this input's box format.
        notices: what was assumed while reading.
        guesses: the inferred interpretations that differ from the format's default.
        settings: signature fields for the reading options that can change the score.
    """

    name: str
    locate_row: RecordLocator = _DEFAULT_LOCATOR
    layout_option: str = "box_format"
    notices: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()


@dataclass(eq=False)
class Diagnostics:
    """Collects notices and validation errors while one input is read.

    It has the attributes of `Provenance`, with lists that readers append to.

    Attributes:
        errors: the validation errors so far.
    """

    name: str
    locate_row: RecordLocator = _DEFAULT_LOCATOR
    layout_option: str = "box_format"
    notices: list[str] = field(default_factory=list)
    guesses: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.errors = ValidationErrors(self.name)

    @classmethod
    def from_provenance(cls, provenance: Provenance) -> Self:
        """Return a collector that starts with everything in `provenance`."""
        collected = list(provenance.notices), list(provenance.guesses), list(provenance.settings)
        return cls(provenance.name, provenance.locate_row, provenance.layout_option, *collected)

    def to_provenance(self) -> Provenance:
        """Return an immutable snapshot, without the validation errors."""
        collected = tuple(self.notices), tuple(self.guesses), tuple(self.settings)
        return Provenance(self.name, self.locate_row, self.layout_option, *collected)

    def describe_rows(
        self,
        row_mask: BoolArray,
        images: CategoricalColumn,
        get_value: Callable[[int], object] | None,
    ) -> tuple[Iterator[str], int]:
        """Return a lazy iterator of descriptions of the selected rows, and their count.

        Args:
            row_mask: (N,) True for the rows to describe.
            images: (N,) each row's image id.
            get_value: returns the value to print for a row index; None prints no value.
        """
        rows = np.flatnonzero(row_mask)
        descriptions = (
            f"{self.locate_row(row)} (image {format_value(images.get_id(row))})"
            + (f": {format_value(get_value(row))}" if get_value else "")
            for row in map(int, rows)
        )
        return descriptions, len(rows)

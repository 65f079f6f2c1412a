"""Messages keep their options through nesting and pickling, and never parse text as an option."""

import copy
import pickle

import pytest

import detbench
from detbench import InputError
from detbench.utils.exceptions import ValidationErrors
from detbench.utils.messages import Message, Option, render_message
from support import GROUND_TRUTH, STRONG

IMAGE_SIZES = Option("image_sizes")
SPLIT = Option("split", "val")
OPTION_LIKE_TEXTS = [
    "`image_sizes`",
    "`split='val'`",
    "--image-sizes",
    "{Option('image_sizes')}",
    "{0} {} %s",
]


def format_option(option):
    return f"<{option.name}:{option.value}>"


def copy_by_pickling(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (IMAGE_SIZES, "`image_sizes`"),
        (SPLIT, "`split='val'`"),
        (Option("as_given", True), "`as_given=True`"),
        (Option("class_offset", 0), "`class_offset=0`"),
        (Option("class_offset", -1), "`class_offset=-1`"),
    ],
)
def test_option_formats_as_python_keyword(option, expected):
    assert str(option) == expected


def test_message_equals_its_text_in_python_syntax():
    message = Message(t"Pass {IMAGE_SIZES} or {SPLIT}.")
    assert message == "Pass `image_sizes` or `split='val'`."
    assert message.parts == ("Pass ", IMAGE_SIZES, " or ", SPLIT, ".")


def test_message_without_segments_is_empty():
    assert (Message(), Message().parts) == ("", ())


def test_message_applies_conversions_and_format_specs():
    name, count, fraction = "cat", 1200, 0.25
    assert (
        Message(t"{name!r}: {count:,}, {fraction:.0%}, {name!r:>6}") == "'cat': 1,200, 25%,  'cat'"
    )


def test_message_formats_plain_tuple_as_text():
    pair = ("split", "val")  # equal to SPLIT, which is a named tuple
    assert render_message(Message(t"{pair}"), format_option) == "('split', 'val')"


def test_render_message_formats_each_option():
    message = Message("Pass ", IMAGE_SIZES, t" or {SPLIT}.")
    assert render_message(message, format_option) == "Pass <image_sizes:None> or <split:val>."


def test_nested_messages_and_templates_keep_their_options():
    hint = Message(t"pass {IMAGE_SIZES}")
    alternatives = t"{hint}, or {SPLIT}"
    message = Message(Message(t"a.json: {alternatives}"), ".")
    assert message == "a.json: pass `image_sizes`, or `split='val'`."
    assert render_message(message, format_option) == (
        "a.json: pass <image_sizes:None>, or <split:val>."
    )


def test_concatenation_and_f_string_drop_options():
    message = Message(t"Pass {IMAGE_SIZES}")
    for text in (message + ".", f"{message}."):
        assert render_message(text, format_option) == "Pass `image_sizes`."


@pytest.mark.parametrize("text", OPTION_LIKE_TEXTS)
def test_text_that_resembles_option_stays_text(text):
    error = InputError(t"Class {text} needs {SPLIT}.")
    assert error.options == ("split",)
    assert render_message(error.message, format_option) == f"Class {text} needs <split:val>."
    assert render_message(text, format_option) == text
    assert InputError(text).options == ()


@pytest.mark.parametrize("copy_value", [copy_by_pickling, copy.copy, copy.deepcopy])
def test_copied_message_keeps_options_and_text_distinct(copy_value):
    text = "`image_sizes`"
    message = copy_value(Message(t"{text} needs {SPLIT}."))
    assert message == "`image_sizes` needs `split='val'`."
    assert render_message(message, format_option) == "`image_sizes` needs <split:val>."


def test_input_error_lists_option_names_in_order():
    hint = Message(t"pass {IMAGE_SIZES}")
    error = InputError(t"Set {SPLIT}, or {hint}.")
    assert error.options == ("split", "image_sizes")
    assert str(error) == "Set `split='val'`, or pass `image_sizes`."


def test_pickled_input_error_keeps_options():
    error = copy_by_pickling(InputError(t"Pass {SPLIT}."))
    assert type(error) is InputError
    assert (str(error), error.options) == ("Pass `split='val'`.", ("split",))
    assert render_message(error.message, format_option) == "Pass <split:val>."


def test_validation_errors_keep_options_of_hints_only():
    errors = ValidationErrors("dt.json")
    errors.add("Unknown images", Message(t"Pass {SPLIT}."), ["record 1: `image_sizes`"])
    with pytest.raises(InputError) as exception_info:
        errors.raise_if_any()
    assert exception_info.value.options == ("split",)
    assert render_message(exception_info.value.message, format_option) == (
        "dt.json cannot be used.\n"
        "- Unknown images (1):\n"
        "    record 1: `image_sizes`\n"
        "  Pass <split:val>."
    )


def test_evaluate_reports_invalid_option_but_not_its_option_like_value():
    with pytest.raises(InputError, match="'`image_sizes`'") as exception_info:
        detbench.evaluate(GROUND_TRUTH, STRONG, gt_format="`image_sizes`")
    assert exception_info.value.options == ("gt_format",)

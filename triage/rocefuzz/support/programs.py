"""Programs as protobuf text and as bytes, by the schema that a build ships."""

from __future__ import annotations

import codecs
import copy
import io
import re
import warnings
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf import text_encoding, text_format
from google.protobuf.message import DecodeError

from rocefuzz.support.errors import SetupError, UserError

FORMAT_VERSION = 1
#: The program that holds only its version. Most programs begin with these bytes.
NO_STEPS = bytes([1 << 3, FORMAT_VERSION])

# The classes are made at run time, so the type checker can know nothing of their fields.
Message = Any
#: By plugin and operation: the names of its arguments, each with those of its values.
Operations = Mapping[tuple[str, str], Mapping[str, Sequence[str]]]

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_HEX_WORD = re.compile(r"(?:0[xX])?((?:[0-9a-fA-F]{2})+)")
_HEX_BYTES_A_LINE = 16
_LINE_WIDTH = 100
_DOS_END_OF_FILE = "\x1a"


def decode_text(data: bytes) -> str | None:
    """`data` as an editor saved it, with plain line ends, or None if it is not text."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    if _CONTROL_CHARACTER.search(text):
        return None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip(_DOS_END_OF_FILE)


def parse_hex(text: str, source: str) -> bytes:
    """The bytes of a commented hex file."""
    data = bytearray()
    for number, line in enumerate(text.split("\n"), 1):
        for word in re.findall(r"[^\s,:]+", line.partition("#")[0]):
            match = _HEX_WORD.fullmatch(word)
            if not match:
                raise UserError(f"{source}:{number}: {word[:40]!r} is not whole bytes in hex")
            data += bytes.fromhex(match[1])
    return bytes(data)


def to_hex(data: bytes) -> str:
    """`data` in the form that parse_hex reads."""
    starts = range(0, len(data), _HEX_BYTES_A_LINE)
    return "".join(data[at : at + _HEX_BYTES_A_LINE].hex(" ") + "\n" for at in starts)


def is_repeated(field: Any) -> bool:
    """Whether a field descriptor is of a repeated field, in any version of protobuf."""
    if hasattr(field, "is_repeated"):
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


def _unknown_fields(message: Message) -> Any:
    try:
        from google.protobuf import unknown_fields
    except ImportError:
        return message.UnknownFields()
    return unknown_fields.UnknownFieldSet(message)


def hidden_parts(message: Message, where: str = "") -> Iterator[str]:
    """Names what a program holds that its text cannot show."""
    for unknown in _unknown_fields(message):
        field = message.DESCRIPTOR.fields_by_number.get(unknown.field_number)
        if field is None:
            owner = where.rstrip(".") or "the program"
            yield f"{owner} holds the unknown field {unknown.field_number}"
        elif field.enum_type is not None and isinstance(unknown.data, int):
            yield f"{where}{field.name} holds the undeclared value {unknown.data}"
        else:
            yield f"{where}{field.name} is encoded with the wrong wire type"
    for field, value in message.ListFields():
        if field.type == field.TYPE_STRING and isinstance(value, bytes):
            yield f"{where}{field.name} is not UTF-8"
        if field.message_type is None:
            continue
        if is_repeated(field):
            for index, item in enumerate(value):
                yield from hidden_parts(item, f"{where}{field.name}[{index}].")
        else:
            yield from hidden_parts(value, f"{where}{field.name}.")


def _program_class(descriptor_set: bytes) -> Any:
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file:
        pool.Add(file)
    descriptor = pool.FindMessageTypeByName("rocefuzz.Program")
    make = getattr(message_factory, "GetMessageClass", None)  # From protobuf 4.22 on.
    return (make or message_factory.MessageFactory(pool).GetPrototype)(descriptor)


class Schema:
    """The `Program` message of one build."""

    def __init__(self, descriptor_file: Path) -> None:
        try:
            self.program_class = _program_class(descriptor_file.read_bytes())
        except (DecodeError, KeyError, TypeError) as error:
            raise SetupError(f"{descriptor_file} is not our schema; build it again") from error

    def parse(self, data: bytes) -> Message | None:
        """The program that `data` encodes, or None."""
        program = self.program_class()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # A stray end tag only warns, and stops early.
                used = program.ParseFromString(data)
        except (DecodeError, UnicodeDecodeError):
            return None
        return program if used == len(data) else None

    def parse_text(self, text: str, source: str) -> Message:
        """The program that `text` describes. A UserError names the line of a mistake."""
        program = self.program_class()
        try:
            text_format.Parse(text, program)
        except text_format.ParseError as error:
            line, column = error.GetLine(), error.GetColumn()
            reason = re.sub(r"^\d+:\d+ : ", "", str(error))
            place = f"{line}:{column}" if line else str(len(text.rstrip().split("\n")))
            raise UserError(f"{source}:{place}: {reason[:300]}") from error
        except (ValueError, TypeError) as error:
            raise UserError(f"{source}:{self._failing_line(text)}: {error}") from error
        return program

    def _failing_line(self, text: str) -> int:
        """text_format gives no place for some mistakes, such as an undeclared enum number."""
        read: list[str] = []

        def lines() -> Iterator[str]:
            for line in text.split("\n"):
                read.append(line)
                yield line

        try:
            text_format.ParseLines(lines(), self.program_class())
        except (ValueError, TypeError):
            pass
        return len(read)

    def why_unparsable(self, data: bytes) -> str:
        """Says where the bytes of a program go wrong."""
        at = steps = 0
        while at < len(data):
            end = _field_end(data, at)
            if end is not None and end > len(data) and at:
                return f"it is cut off {end - len(data)} bytes early, after {steps} whole steps"
            part = None if end is None else self.parse(data[at:end])
            if end is None or part is None:
                break
            at, steps = end, steps + len(part.steps)
        return f"byte {at} starts no valid protobuf field"


def to_text(program: Message, operations: Operations | None = None) -> str:
    """`program` as text, each step on a line where it fits, with plugins' arguments named."""
    return "".join(_lines(program, "", operations or {}))


def _with_names(step: Message, operations: Operations) -> tuple[str, Message]:
    """A comment that names a plugin's arguments; or, where values have names, a step that does."""
    if step.DESCRIPTOR.name != "Step" or step.WhichOneof("action") != "plugin":
        return "", step
    call = step.plugin
    names = operations.get((call.plugin, call.operation), {})
    has_names = any(any(one.values()) for key, one in operations.items() if key[0] == call.plugin)
    if not has_names or call.HasField("with") or not 0 < len(names) >= len(call.arguments):
        named = " ".join(f"{name}={value}" for name, value in zip(names, call.arguments))
        return f"# {call.operation}: {named}\n" if named else "", step
    words = [
        f"{name}={values[value] if value < len(values) else value}"
        for (name, values), value in zip(names.items(), [*call.arguments, *[0] * len(names)])
        if value or values
    ]
    step = copy.deepcopy(step)
    step.plugin.ClearField("arguments")
    if words:
        setattr(step.plugin, "with", " ".join(words))
    return "", step


def _lines(message: Message, indent: str, operations: Operations) -> Iterator[str]:
    for field, value in message.ListFields():
        if field.message_type is None:
            yield indent + _scalar(field, value) + "\n"
            continue
        for item in value if is_repeated(field) else [value]:
            comment, item = _with_names(item, operations)
            yield comment
            line = f"{indent}{_one_line(field, item)}\n"
            if len(line) <= _LINE_WIDTH or ' with: "' in line:
                yield line
            else:
                yield f"{indent}{field.name} {{\n"
                yield from _lines(item, indent + "  ", operations)
                yield f"{indent}}}\n"


def _one_line(field: Any, message: Message) -> str:
    parts = [f"{field.name} {{"]
    for inner, value in message.ListFields():
        if inner.message_type is None:
            parts.append(_scalar(inner, value))
        else:
            parts += [_one_line(inner, item) for item in (value if is_repeated(inner) else [value])]
    return " ".join(parts) + (" }" if len(parts) > 1 else "}")


def _scalar(field: Any, value: Any) -> str:
    def spelled(item: Any) -> str:
        if isinstance(item, bytes):  # Also what a string gives that is not UTF-8.
            return f'"{text_encoding.CEscape(item, False)}"'
        out = io.StringIO()
        text_format.PrintFieldValue(field, item, out)
        return out.getvalue()

    if is_repeated(field):
        return f"{field.name}: [{', '.join(map(spelled, value))}]"
    return f"{field.name}: {spelled(value)}"


_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A varint's value and end; the end is past the data if it is cut off."""
    value = 0
    for count, byte in enumerate(data[at : at + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, at + count + 1
    return 0, min(at + _MAX_VARINT_BYTES, len(data) + 1)


def _field_end(data: bytes, at: int) -> int | None:
    tag, at = _varint(data, at)
    value, end = _varint(data, at)
    ends = {_VARINT: end, _FIXED64: at + 8, _DELIMITED: end + value, _FIXED32: at + 4}
    return ends.get(tag & 7) if tag >> 3 else None

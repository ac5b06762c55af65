"""Records what a release promises to users, as lines of `subject: fact ...`.

    PYTHONPATH=triage python3 tests/release/surface.py build/asan

adds them to surface.txt, which keeps what earlier releases promised.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import json_outputs
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from rocefuzz.commands import COMMANDS

ROOT = Path(__file__).resolve().parents[2]
OURS = re.compile("(roce|rf)_", re.IGNORECASE)
_MACRO = re.compile(r"#define ((?:ROCE|RF)_\w+)")


def _field(field):
    kind = field.type_name.removeprefix(".rocefuzz.") or FieldDescriptorProto.Type.Name(field.type)
    repeated = "[]" if field.label == field.LABEL_REPEATED else ""
    default = f"={field.default_value}" if field.default_value else ""
    return f"{field.number}:{field.name}:{kind.removeprefix('TYPE_')}{repeated}{default}"


def _schema(messages, enums, prefix=""):
    for enum in enums:
        values = [f"{value.name}={value.number}" for value in enum.value]
        yield f"proto {prefix}{enum.name}", [f"default={enum.value[0].name}", *values]
    for message in messages:
        name = prefix + message.name
        yield f"proto {name}", [_field(field) for field in message.field]
        yield from _schema(message.nested_type, message.enum_type, f"{name}.")


def schema(build):
    path = build / "share" / "rocefuzz" / "program.desc"
    for file in FileDescriptorSet.FromString(path.read_bytes()).file:
        yield from _schema(file.message_type, file.enum_type)


def _flags(name, parser):
    yield f"command {name}", [flag for action in parser._actions for flag in action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from _flags(f"{name} {word}", inner)


def commands():
    for name in COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"rocefuzz.commands.{name.replace('-', '_')}").configure(parser)
        yield from _flags(name, parser)


def operations(build):
    """A stored step names its operation, and gives its arguments by position."""
    for target in sorted(build.glob("bin/fuzz_*")):
        env = dict(os.environ, ROCEFUZZ_DESCRIBE="1")
        text = subprocess.run([target], env=env, capture_output=True, check=True).stdout
        for plugin in json.loads(text).get("plugins", []):
            for operation in plugin["operations"]:
                names = [f"{i}:{name}" for i, name in enumerate(operation["arguments"])]
                yield f"operation {target.name} {plugin['name']} {operation['name']}", names


def _type(node):
    text = re.sub(r" __attribute__.*|\(unnamed[^)]*\)", "", node["type"]["qualType"])
    return re.sub(r" (?=[*(])|(?<=[*,]) ", "", text.replace("_Bool", "bool")).replace(" ", "~")


def _fields(record):
    for node in record.get("inner", []):
        if node["kind"] == "IndirectFieldDecl" or (node["kind"] == "FieldDecl" and "name" in node):
            yield node["name"]


def _declarations(nodes):
    """Subjects, and their facts: each a text, and an expression for the number in it.

    A plugin that is already compiled relies on the values and the offsets. No size is among them,
    since a struct may gain fields at its end.
    """
    for node in nodes:
        name, inner = node.get("name", ""), node.get("inner", [])
        if node["kind"] == "EnumDecl":
            for value in (x["name"] for x in inner if OURS.match(x.get("name", ""))):
                yield f"constant {value}", [("%lld", value)]
        elif node["kind"] in ("FunctionDecl", "VarDecl") and OURS.match(name):
            yield f"symbol {name}", [(_type(node), "0")]
        elif node["kind"] == "RecordDecl" and OURS.match(name) and inner:
            record = f"{node['tagUsed']} {name}"
            yield record, [(f"{x}@%lld", f"offsetof({record}, {x})") for x in _fields(node)]


def headers(root):
    includes = [root / "engine" / "include", root / "fuzzers" / "include"]
    paths = sorted(path for folder in includes for path in folder.rglob("*.h"))
    text = "".join(f'#include "{path}"\n' for path in paths)
    clang = ["clang", "-w", *(f"-I{folder}" for folder in includes), "-xc", "-"]
    yield from ((f"header {path.parent.name}/{path.name}", []) for path in paths)
    macros = subprocess.check_output([*clang, "-E", "-dM"], input=text, text=True)
    yield from ((f"macro {name}", []) for name in sorted(_MACRO.findall(macros)))
    dump = [*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json"]
    tree = json.loads(subprocess.check_output(dump, input=text, text=True))
    text += "#include <stddef.h>\n#include <stdio.h>\nint main(void) {\n"
    for subject, facts in _declarations(tree["inner"]):
        text += f'printf("\\n{subject}:");\n'
        text += "".join(f'printf(" {fact}", (long long){number});\n' for fact, number in facts)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*clang, "-o", f"{folder}/facts"], input=text + "}", text=True, check=True)
        yield from parse(subprocess.check_output([f"{folder}/facts"], text=True)).items()


def cmake_functions(root):
    """Each with the keywords that it takes."""
    text = "".join(path.read_text() for path in sorted(root.glob("cmake/*.cmake")))
    for name, body in re.findall(r"^function\((\w+)(.*?)^endfunction", text, re.M | re.S):
        keywords = "".join(re.findall(r'cmake_parse_arguments\([^")]*([^)]*)', body))
        yield f"cmake {name}", re.findall(r"\w+", keywords)


def documented(root):
    """Of the headers and the CMake files, what the user docs and the examples name."""
    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("examples/*/*")]
    text = "".join(p.read_text() for p in pages if p.is_file() and p.name != "architecture.md")
    words = set(re.findall(r"\w+/\w+\.h", text)) | set(re.findall(r"\w+", text))
    members = set(re.findall(r"(?:->|\.|`)(\w+)", text))
    for subject, facts in [*headers(root), *cmake_functions(root)]:
        kind, name = subject.split()
        if kind in ("struct", "union"):
            facts = [fact for fact in facts if fact.partition("@")[0] in members]
        if name in words and not name.startswith("internal/"):
            yield subject, [fact for fact in facts if kind != "cmake" or fact in words]


def parse(text):
    lines = (line.partition(":") for line in text.splitlines() if line)
    return {subject: facts.split() for subject, _, facts in lines}


def of_the_build(build):
    return [*schema(build), *operations(build), *commands(), *json_outputs.of(build)]


def of(build):
    return dict([*of_the_build(build), *headers(ROOT), *cmake_functions(ROOT)])


if __name__ == "__main__":
    record = Path(__file__).with_name("surface.txt")
    promised = parse(record.read_text())
    for subject, facts in [*of_the_build(Path(sys.argv[1])), *documented(ROOT)]:
        promised[subject] = list(dict.fromkeys([*promised.get(subject, []), *facts]))
    record.write_text("".join(" ".join([f"{s}:", *facts]) + "\n" for s, facts in promised.items()))

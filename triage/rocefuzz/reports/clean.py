"""Undoes what terminals, mail, diffs and CI systems do to a log.

The result has one space or one newline between words. The formats take the two as equal,
so a wrapped or flattened report reads like the original.
"""

from __future__ import annotations

import base64
import html
import re

from .folds import unfold

_ESCAPE = r"(?:\x1b|\^\[|\u241b|#033|\\(?:033|x1[bB]|u001[bB]|e))"
_TERMINAL_CODES = re.compile(
    rf"{_ESCAPE}(?:\[[0-?]{{0,64}}[ -/]?[@-~]|\([AB0]"
    r"|(?<=\x1b)\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
)
_COLOURS_WITHOUT_ESCAPE = re.compile(r"\[(?:\d\d?(?:;\d{1,3}){0,4}m|[mK](?![\w/\]]))")
_CONTROLS = dict.fromkeys([*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x20), 0x7F])
_INVISIBLE = re.compile("[\x80-\x9f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff\ufffd]")
_STRING_ESCAPE = re.compile(r"\\(?<!'\\)(?:[nrt\"/]|u00[2-7][0-9a-fA-F])")
_STRING_ESCAPES = {"n": "\n", "r": "\n", "t": " ", '"': '"', "/": "/"}
_SYSLOG_ESCAPE = re.compile(r"#01[125]")
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{2,3}|#x[0-9a-fA-F]{2});")
_LINE_BREAK_TAG = re.compile(r"<br ?/?>")

_SOFT_BREAK = re.compile(r"=(?<!==)\n(?:> ?)*")
_FULL_QUOTED_PRINTABLE_LINE = re.compile(r"=\n(?<=[^\n]{72}[^=\n]=\n)")
_QUOTED_BYTE = re.compile(r"=(3D|20|09|0A|0D|1B|C2=A0)")
_BASE64_BODY = re.compile(r"^(?:[A-Za-z0-9+/]{60,76}\n){2,}(?:[A-Za-z0-9+/]{2,76}={0,2}$)?", re.M)

_GAP = r"[\s>+]{1,12}"
_DATE = rf"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec){_GAP}\d\d?{_GAP}"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_ISO_DAY = rf"\d{{4}}[-/]\d\d[-/]\d\d(?:T|{_GAP})"
_BRACKETED_STAMP = re.compile(
    rf"\[(?:{_GAP})?(?:\+?\d{{1,10}}\.\d{{1,9}}s?|[TC]\d{{1,7}}"
    rf"|(?:[A-Z][a-z]{{2}}{_GAP})?(?:{_DATE}|{_ISO_DAY})?{_CLOCK}(?:{_GAP}\d{{4}})?)\]"
)
_BARE_STAMP = re.compile(
    rf"(?=[\dADFJMNOS])(?<![^\s>+|-])(?:{_DATE}|{_ISO_DAY})?{_CLOCK}(?![\w:])"
    rf"(?:{_GAP}[\w.-]{{1,64}}{_GAP}(?:kernel|[\w.-]{{1,64}}\[\d{{1,7}}\]):)?"
)
_HAS_CLOCK = re.compile(r":\d\d:\d\d")
_LOG_LEVEL = re.compile(r"<\d>(?=[\s\[])")

_LINE_MARKS = " \t\xa0>+|-"
_MARKS_BEFORE_A_LINE = re.compile(
    r" ([>+|-][>+| -]{0,16})(?:#\d+ |==\d|[\w./]{1,128}(?:\+0x|:\d+:)"
    r"|(?:Call|SUMMARY:|error:|Assertion|ASSERTION|BUG:|WARNING:) "
    r"|/lib(?:64)?/|@ [0-9a-f]|\*\*\* |\[0x\w+\]|\d{1,3}: \(|File \"|\(unknown line)"
)
_BROKEN_HYPHEN = re.compile(r"-(?<=[a-z]-)\s(?=[a-z])")


def unwrap(text: str) -> str:
    """Removes the encodings and codes that can split a word."""
    text = text.replace("\r\n", "\n")
    text = unfold(_without_mail_encoding(text))
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    if "[" in text or "\x1b" in text:
        text = _COLOURS_WITHOUT_ESCAPE.sub("", _TERMINAL_CODES.sub("", text))
    if "\\" in text:
        text = _STRING_ESCAPE.sub(_unescaped, text)
    text = _LINE_BREAK_TAG.sub("\n", _SYSLOG_ESCAPE.sub("\n", text))
    if not text.isascii():
        text = _INVISIBLE.sub("", text)
    return text.translate(_CONTROLS)


def tidy(text: str) -> str:
    """Removes time stamps, the marks of quotes and diffs, and all spare white space."""
    text = _LOG_LEVEL.sub(" ", _BRACKETED_STAMP.sub(" ", text))
    if _HAS_CLOCK.search(text):
        text = _BARE_STAMP.sub(" ", text)
    lines = (" ".join(line.lstrip(_LINE_MARKS).split()) for line in text.splitlines())
    tidied = _BROKEN_HYPHEN.sub("-", _without_inline_marks("\n".join(filter(None, lines))))
    return tidied + "\n" if tidied and text[-1].isspace() else tidied


def _without_inline_marks(text: str) -> str:
    """For text that was quoted and then flattened. The marks are C operators too, so only
    those go that are seen in front of what must have been the start of a line.
    """
    seen = set("".join(_MARKS_BEFORE_A_LINE.findall(text))) - {" "}
    if not seen:
        return text
    marks = re.escape("".join(sorted(seen)))
    return re.sub(rf"[{marks}](?<=\s.)[{marks} ]*", "", text).replace(" \n", "\n")


def _unescaped(match: re.Match[str]) -> str:
    code = match[0][1:]
    return _STRING_ESCAPES.get(code) or chr(int(code[1:], 16))


def _without_mail_encoding(text: str) -> str:
    if "base64" in text:
        text = _BASE64_BODY.sub(_from_base64, text)
    if "=3D" in text or "quoted-printable" in text or _has_soft_breaks(text):
        text = _SOFT_BREAK.sub("", text)
        text = _QUOTED_BYTE.sub(lambda m: bytes.fromhex(m[1].replace("=", "")).decode(), text)
    return text


def _has_soft_breaks(text: str) -> bool:
    return len(_FULL_QUOTED_PRINTABLE_LINE.findall(text)) > 1


def _from_base64(match: re.Match[str]) -> str:
    digits = match[0].replace("\n", "").rstrip("=")
    whole = digits[:-1] if len(digits) % 4 == 1 else digits
    return base64.b64decode(whole + "==").decode("utf-8", "ignore")

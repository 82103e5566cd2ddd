"""Convert notes in RTF or HTML, or with escaped line breaks, to plain text. Other notes are unchanged.

Escaped line breaks are converted only in a note that has no real one. A backslash that joins common clinical
words, or is part of a Windows path, is not an escape.
"""

import codecs
import html.entities
import re
from html.parser import HTMLParser

import polars as pl

# Polars evaluates this over a whole batch, so that plain notes never reach Python.
_CANDIDATE_PATTERN = r"\\[nr]|<[/!A-Za-z]|&#?[0-9A-Za-z]+;"

_RTF_START = re.compile(r"(?=\{\\rtf)")
_RTF_TOKEN = re.compile(r"\\.|[{}]", re.DOTALL)
# The control words of the RTF 1.9.1 specification that start with n, by their prefixes.
_RTF_N_WORD = (
    r"n(?:est(?:cell|row|table)|extfile|o(?:afc|brk|colbal|compat|cwrap|cxs|extra|f(?:chars|eature|pages|words)"
    r"|grow|ind|jkern|lead|line|lnht|nest|nshp|overflow|proof|qf|sect|snap|space|super|t(?:ab|brk|cv|vat)"
    r"|ui|ultr|wid|w?wrap|xlat))"
)
_RTF_LINE_ESCAPE = re.compile(rf"(\\\\|\\{_RTF_N_WORD})|\\r\\n|\\n")

# Clinicians also type a backslash for a slash, as in pos\neg, left\right and m\r\g.
_WORD_AFTER_SLASH = (
    r"(?<=\w\\)(?:r(?:ight|ate|hythm|ales|honchi|ubs?|ash|ebound|edness|enal|esults?)"
    r"|n(?:[dtv]|eg(?:ative)?|o[nrt]?|one|ormal|ausea|eck|ose|ights?|ew|ursing|euro|umbness|asal|odules?))\b"
)
_LINE_ESCAPE = re.compile(rf"\\(?!{_WORD_AFTER_SLASH}|r\\[^\Wnrt])[nr]")
_ESCAPE = re.compile(r"""\\[nrt\\"']""")
_PATH_ROOT = r"(?<![\w\\])(?:[A-Za-z]:|\\\\[\w.$-]+)"  # A drive or a server.
_ROOTED_PATH = rf"{_PATH_ROOT}(?:\\[\w.$-]++)+"
_FILE_PATH = (
    r"(?<![\w\\.$-])[\w.$-]*+(?:\\[\w$-]++)+\.(?i:txt|pdf|docx?|xlsx?|csv|rtf|jpe?g|png|tiff?|dcm|xml)\b"
)
_SPACED_PATH = _PATH_ROOT + r"(?!\\[nrt])(?:\\[\w$()-]++(?: [\w$()-]++){0,2})+\\[\w.$-]++"
_PATH = re.compile(f"({_SPACED_PATH}|{_FILE_PATH}|{_ROOTED_PATH})")

_CLOSING_TAG = re.compile(r"</([A-Za-z][\w:-]*)\s*>")
_BOOLEAN_ATTRIBUTE = (
    r"\w++[:-][\w:-]++|nowrap|noshade|border|checked|selected|disabled|readonly|hidden|compact"
)
_ATTRIBUTES = re.compile(rf"(?is)(?:\s+(?:{_BOOLEAN_ATTRIBUTE}))*(?:\s*/?|\s+[\w:.-]+\s*=.*)")
_EXPONENT_START = re.compile(r"(?<=\d)(?=<sup>\d)", re.IGNORECASE)
_TAG_OR_BRACKET = re.compile(
    r"<!--.*?-->|<[!?](?i:doctype|xml)[^<>]*>|</?([A-Za-z][\w:-]*+)([^<>]*)>|<", re.S
)
_UNPAIRED_TAG = re.compile(r"<(?:br|hr|p|li|html)(?:\s*/?|\s+[\w-]+=[^<>]*)>", re.IGNORECASE)
_AMPERSAND = re.compile(r"&(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|\w+;)?")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)\]\]>", re.DOTALL)
_HIDDEN_ELEMENTS = {"script", "style"}
_CELL_ELEMENTS = {"td", "th"}
_INLINE_ELEMENTS = {"a", "b", "i", "u", "s", "em", "strong", "span", "font", "sub", "sup", "mark", "small"}
# These count as elements without a closing tag, which they never have or which truncation has removed.
_STANDARD_ELEMENTS = {
    *("html", "head", "body", "meta", "link", "img", "input", "br", "hr", "p", "div"),
    *("ul", "ol", "li", "table", "tbody", "col", "tr", *_CELL_ELEMENTS, *_INLINE_ELEMENTS),
}


def convert_texts(texts: pl.Series) -> dict[int, str]:
    """Map the index of each text that has markup to its plain text."""
    indices = texts.str.contains(_CANDIDATE_PATTERN).arg_true()
    candidates = zip(indices, texts.gather(indices), strict=True)
    return {index: plain_text for index, text in candidates if (plain_text := strip_markup(text)) != text}


def strip_markup(text: str) -> str:
    """Return the plain text of one note."""
    if r"{\\rtf" in text:  # The export escaped every backslash.
        text = _ESCAPE.sub(_decode_escape, text)
    prefix, *rtf_documents = _RTF_START.split(text)
    if rtf_documents:
        return "\n".join(filter(None, [prefix.strip(), *map(_convert_rtf, rtf_documents)]))
    return _convert_html(_decode_escapes(text))


def _convert_rtf(text: str) -> str:
    """Convert the RTF document that `text` starts with, and keep any plain addendum after it."""
    from striprtf.striprtf import rtf_to_text

    if "\n" not in text.strip():  # An escaped line break would be discarded as an unknown control word.
        text = _RTF_LINE_ESCAPE.sub(lambda match: match[1] or "\n", text)
    end = len(text)
    depth = 0
    for token in _RTF_TOKEN.finditer(text):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            end = token.end()
            break
    # RTF writes a character beyond U+FFFF as two UTF-16 surrogates.
    utf16 = rtf_to_text(text[:end], errors="replace").encode("utf-16", "surrogatepass")
    addendum = text[end:].strip("\0 \r\n")
    return f"{utf16.decode('utf-16', 'replace')}\n{addendum}".strip()


def _decode_escapes(text: str) -> str:
    """Decode backslash escapes in a note with no real line break, but not in its Windows paths."""
    if "\n" in text.strip() or not _LINE_ESCAPE.search(_PATH.sub("", text)):
        return text
    segments = _PATH.split(text)
    return "".join(
        segment if index % 2 and _is_unambiguous_path(segment) else _ESCAPE.sub(_decode_escape, segment)
        for index, segment in enumerate(segments)
    )


def _decode_escape(match: re.Match[str]) -> str:
    return codecs.decode(match[0], "unicode_escape")


def _is_unambiguous_path(path: str) -> bool:
    r"""Distinguish a path from a heading such as `S:\nfever`, by an extension or an invalid escape."""
    return bool(re.search(r"\\[^nrt]|\.[A-Za-z]{3,4}$", path))


class _TextExtractor(HTMLParser):
    """Collect the visible text, with a line break at each element that is not inline or a table cell."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = [""]
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in _HIDDEN_ELEMENTS

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag in _CELL_ELEMENTS:
            self.lines[-1] = self.lines[-1].rstrip() + " "
        elif tag not in _INLINE_ELEMENTS and self.lines[-1].strip():
            self.lines.append("")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.lines[-1] += data.replace("\xa0", " ")


def _convert_html(text: str) -> str:
    """Convert a note with tags or entities. A `<` or `&` that starts neither, as in `BP <90`, is text."""
    closed_elements = {name.lower() for name in _CLOSING_TAG.findall(text)}
    has_tags = bool(closed_elements or _UNPAIRED_TAG.search(text))
    if not has_tags and not any(map(_is_entity, _AMPERSAND.finditer(text))):
        return text
    elements = closed_elements | _STANDARD_ELEMENTS if has_tags else set()

    def escape_bracket(match: re.Match[str]) -> str:
        name, attributes = match.groups()
        if name is None:
            return "&lt;" if match[0] == "<" else match[0]
        is_tag = name.lower() in elements and _ATTRIBUTES.fullmatch(attributes)
        return match[0] if is_tag else "&lt;" + match[0][1:]

    text = _EXPONENT_START.sub("^", text)
    text = _CDATA.sub(lambda match: html.escape(match[1]), text)
    text = _AMPERSAND.sub(lambda match: match[0] if _is_entity(match) else "&amp;" + match[0][1:], text)
    extractor = _TextExtractor()
    extractor.feed(_TAG_OR_BRACKET.sub(escape_bracket, text))
    extractor.close()
    return "\n".join(line.strip() for line in extractor.lines).strip()


def _is_entity(match: re.Match[str]) -> bool:
    return match[1] is not None and (match[1].startswith("#") or match[1] in html.entities.html5)

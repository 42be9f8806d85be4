"""Cleans text from the forge before it goes into a prompt or to a terminal."""

import re
import unicodedata
from collections import Counter

# The patterns are left uncompiled, to keep the import fast.
_ESCAPE = r"(?:\x1b\[|\x9b)[0-?]*+[ -/]*+[@-~]|\x1b\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\x1b[()][0-B]"
# These draw nothing, though Unicode counts them as letters or marks: fillers and variation selectors.
_BLANK = "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
_HIDDEN_HTML = r"(?s)<!--(?:-?>|.*?(?:-->|\Z))|<\?[^>]*+>?|<!\[CDATA\[.*?(?:\]\]>|\Z)|<![A-Za-z][^>]*+>?"
_TAG = r"""<(/?[A-Za-z][A-Za-z0-9-]*+)\s((?:"[^"]*+"|'[^']*+'|[^<>"'])*+)>"""
_ADDRESS = r"""(?i)\b(?:href|src)=(?:"[^\s"<>]*+"|'[^\s'<>]*+')"""
_LABEL = r"\[([^\[\]]++)\]"
_ENTITY = r"&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z]{2,31});"


def digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def printable(text: str) -> str:
    """Without escapes, control or invisible characters. Line ends become `\\n`, and tabs stay."""
    text = re.sub("\r\n?|[\x85\u2028\u2029]", "\n", re.sub(_ESCAPE, "", text))
    invisible = {ord(each): None for each in set(text) - {"\n", "\t"} if _is_invisible(each)}
    return text.translate(invisible) if invisible else text


def _is_invisible(character: str) -> bool:
    if character.isascii():
        return not character.isprintable()
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Co") or bool(re.match(_BLANK, character))


def visible(text: str) -> str:
    """What a reader of the page sees of this Markdown."""
    return printable(_without_hidden(text)).strip("\n")


def quote(text: str, source: str) -> str:
    """What a reader of the page sees of the text, as one block that nothing inside it can end."""
    shown = re.sub(r"(?i)<(?=\s*+/?\s*+quoted)", "&lt;", visible(text))
    label = " ".join(re.sub(r"[^\w@#:/.,()\[\]-]", " ", printable(source)).split())[:200]
    # No text can hold its own digest, so even a look-alike of the closing tag lacks the right one.
    tag = f"quoted-{digest(label + shown)}"
    return f'<{tag} source="{label}">\n{shown}\n</{tag}>'


def _without_hidden(text: str) -> str:
    # This comes before invisible characters go, since one of them can make a fence no fence.
    if not re.search(r"[<&|]|\][:(]|```|~~~", text):
        return text
    from the_loop.text.markdown import blocks

    kept = []
    labels = Counter(re.findall(_LABEL, text.lower()))
    in_comment = False
    for block in blocks(text):
        source = text[block.start : block.end]
        if in_comment:  # left open in raw HTML, it hides the Markdown below too
            in_comment = block.kind != "html_block" or "-->" not in source
            source = "" if in_comment else source.partition("-->")[2]
        if block.kind in ("html_block", "other"):
            in_comment = in_comment or source.rfind("<!--") > source.rfind("-->")
            kept.append(_visible_html(source))
        elif block.kind == "fence":  # of the words after the fence, only the language has any effect
            kept.append(re.sub(r"\A([^`~]*+[`~]++[ \t]*+\S{0,30})[^\r\n]*", r"\1", source))
        elif block.kind == "code_block" or (block.kind == "definition" and _is_cited(source, labels)):
            kept.append(source)
        elif block.kind == "tr":
            kept.append(_visible_row(source, block.columns))
        elif block.kind != "definition":
            kept.append(_visible_prose(source))
    return "".join(kept)


def _is_cited(definition: str, labels: Counter[str]) -> bool:
    """A web address that the text refers to. Any other definition is a hidden note."""
    found = re.fullmatch(rf"{_LABEL}: *https?://\S+\s*", definition)
    return found is not None and labels[found[1].lower()] > 1


def _visible_row(row: str, columns: int) -> str:
    """A table drops the cells that its heading has no column for."""
    cells = re.split(r"(?<!\\)\|", row)
    count = columns if cells[0].strip(" \t>") else columns + 1
    if "".join(cells[count:]).strip():
        cells[count:] = ["\n"]
    return "|".join(map(_visible_prose, cells))


def _visible_prose(source: str) -> str:
    from the_loop.text.markdown import spans

    kept = []
    done = 0
    for span in spans(source):
        if span.start < done:
            continue
        inside = source[span.start : span.end]
        kept.append(_without_entities(source[done : span.start]))
        done = span.end
        if span.kind == "code":
            kept.append(inside)
        elif span.kind == "html":
            kept.append(_visible_html(inside) if re.match("</?[A-Za-z]", inside) else "")
        elif span.kind == "target":  # without its title, and only if there is something to click
            address = [] if "".join(kept[-2:]).endswith("[]") else inside[1:-1].split(maxsplit=1)[:1]
            kept.append(f"({''.join(address)})")
        elif source.endswith("!", 0, span.start):  # a picture's description shows only if the picture fails
            kept.append("[image")
        else:
            done = span.start
    return "".join(kept) + _without_entities(source[done:])


def _visible_html(html: str) -> str:
    def bare(tag: re.Match[str]) -> str:
        return "<" + " ".join([tag[1], *re.findall(_ADDRESS, tag[2])]) + ">" if tag[1] else ""

    return _without_entities(re.sub(f"{_HIDDEN_HTML}|{_TAG}", bare, html))


def _without_entities(text: str) -> str:
    """Drops the entities that stand for invisible characters."""
    from html import unescape

    return re.sub(_ENTITY, lambda entity: entity[0] if printable(unescape(entity[0])) else "", text)

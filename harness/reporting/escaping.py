"""Users' text stays text in every format. (Jinja does the same for HTML.)"""

import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line shows a sign of life before it waits for pandas
    import pandas as pd

# Control characters but for tab and newline, the marks that reorder text, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r])")
# An underscore inside a word is plain text, and so is most punctuation after a line's start.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= |$)")
_LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # `\\` would take them as options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\N{MINUS SIGN}": "$-$",
}
# What pdflatex sets as it is, with no package: these signs, and ASCII letters under these accents.
_LATEX_SIGNS = "ßæÆœŒøØłŁ°µ§·×÷©…–—‘’“”→←"  # noqa: RUF001
_LATEX_SPECIAL = re.compile(r"[^A-Za-z0-9 .,]")
_LATEX_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
        upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)


def printable(text: str) -> str:
    """The text without anything that a terminal would obey. Tabs and newlines stay."""
    return _UNPRINTABLE.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def to_csv(frame: "pd.DataFrame", separator: str = ",") -> str:
    """CSV in which text that a spreadsheet would run as a formula follows an apostrophe."""

    def defuse(value: object) -> object:
        if not isinstance(value, str):
            return value
        value = printable(value)
        return f"'{value}" if _FORMULA.match(value) else value

    safe = frame.rename(columns=lambda name: str(defuse(name)))
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(defuse)
    return safe.to_csv(sep=separator, index=False, lineterminator="\n")


def markdown(text: str) -> str:
    escaped = _NUMBERED.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", one_line(text)))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(text: str) -> str:
    """For pdflatex with no package. A character that it lacks becomes its code: [U+4E2D]."""

    def character(match: re.Match[str]) -> str:
        if (char := match[0]) in _LATEX:
            return _LATEX[char]
        if char.isascii() or char in _LATEX_SIGNS:
            return char
        if char in _GREEK:
            return f"$\\{_GREEK[char]}$"
        if char < "\u0180" and _LATEX_ACCENTED.fullmatch(unicodedata.normalize("NFD", char)):
            return char
        return f"{{[}}U+{ord(char):04X}{{]}}"

    escaped = _LATEX_SPECIAL.sub(character, unicodedata.normalize("NFC", one_line(text)))
    return re.sub("-(?=-)", "-{}", escaped)


def latex_command(text: str) -> str:
    """In typewriter type, with the quotes and underscores that a shell reads when it is copied."""
    plain = latex(text).replace("'", r"\textquotesingle{}").replace(r"\_", r"\symbol{95}")
    return plain.replace("/", r"/\allowbreak{}")

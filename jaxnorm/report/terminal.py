"""The summary that the command prints."""

import textwrap

from jaxnorm.report.assets import opening
from jaxnorm.report.content import Findings
from jaxnorm.report.context import context, understood
from jaxnorm.report.words import chance, headline, leading


def summary(findings: Findings) -> str:
    """Return a screenful for the terminal: what was found and what was not checked, then what was read."""
    read = [_wrapped(text, f"{label + ':':<11}") for label, text in understood(findings)]
    found = [_wrapped(sentence, "  - ") for sentence in leading(findings)]
    rest = [_wrapped(sentence, "") for sentence in (*chance(findings), *context(findings).values())]
    first = [_wrapped(text, "  - " * bool(n)) for block in opening(findings) for n, text in enumerate(block)]
    return "\n".join([*first, _wrapped(headline(findings), ""), *found, *rest, "", *read])


def _wrapped(text: str, lead: str) -> str:
    indent = " " * len(lead)
    return textwrap.fill(text, 100, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)

"""What a run understood and found, in plain words: the report's opening and the terminal's summary."""

import math
import textwrap
from typing import Any

import pandas as pd

from jaxnorm.io import printable
from jaxnorm.report.content import Findings
from jaxnorm.report.spelling import amount, counted, date, name, number, percent

CAUTION = (
    "This analysis screens for change and does not replace inspection. An alarm says that a series has left "
    "its usual behaviour, not why; the absence of one does not show that the structure is safe."
)
STRONG, MODERATE = 0.01, 0.1  # q-values
NAMED_CHANGES = 3
CAUSES = {
    "empty": "no values",
    "infinite": "infinite values",
    "too_short": "too few values",
    "constant": "a constant series",
    "not_converged": "a fit that did not converge",
    "divergences": "unreliable sampling",
    "driver_constant": "a driver that does not vary",
}


def summary(findings: Findings) -> str:
    """A screenful for the terminal: what was understood, then what was found."""
    read = [_wrapped(text, f"{label + ':':<11}") for label, text in understood(findings)]
    found = [_wrapped(sentence, "  - ") for sentence in changes(findings)]
    rest = [_wrapped(sentence, "") for sentence in (*chance(findings), *context(findings).values())]
    return "\n".join([*read, "", _wrapped(headline(findings), ""), *found, *rest])


def _wrapped(text: str, lead: str) -> str:
    indent = " " * len(lead)
    return textwrap.fill(text, 100, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)


def understood(findings: Findings) -> list[tuple[str, str]]:
    """Labelled facts about the input and the settings."""
    layout, epochs, points = findings.layout, findings.epochs, findings.counts["points"]
    missing = findings.counts.get("missing", 0)
    gaps = f"{counted(missing, 'value')} missing ({number(100 * missing / max(1, points * len(epochs)))}%)"
    values = f"in {layout.unit}" if layout.unit else "unit not stated"
    clock = f", at {layout.pass_time} UTC" if layout.pass_time else " (UTC)" if layout.utc else ""
    drivers = ", ".join(findings.drivers)
    if drivers and not drivers.lower().startswith("temp"):
        drivers = ", ".join([f"{findings.drivers[0]} (temperature)", *findings.drivers[1:]])
    baseline = "none: the whole record was searched for changes"
    if findings.baseline_until is not None:
        later = _monitored(findings)
        baseline = f"until {date(findings, findings.baseline_until)}: "
        baseline += f"{counted(len(epochs) - later, 'epoch')} to learn from, {later:,} monitored"
    facts = [
        ("Input", f"{layout.source} ({layout.format})"),
        ("Points", f"{points:,}, {values}, {gaps if missing else 'no values missing'}"),
        ("Epochs", f"{len(epochs):,}, {period(findings)}{clock}"),
        ("Drivers", drivers or "none"),
        ("Method", findings.method),
        ("Baseline", baseline),
        *(("Note", note) for note in dict.fromkeys((*layout.notes, *findings.notes))),
    ]
    return [(label, printable(text)) for label, text in facts]


def period(findings: Findings) -> str:
    return f"{date(findings, findings.epochs[0])} to {date(findings, findings.epochs[-1])}"


def checked(findings: Findings) -> bool:
    """Whether any value was tested for change."""
    return bool(findings.counts.get("status:ok") and _monitored(findings))


def _monitored(findings: Findings) -> int:
    until = findings.baseline_until
    return len(findings.epochs) if until is None else int((findings.epochs > until).sum())


def headline(findings: Findings) -> str:
    """The answer to "has anything changed?", in one sentence."""
    alarms, points, until = findings.alarms, findings.counts["points"], findings.baseline_until
    if not findings.counts.get("status:ok"):
        return "No point could be analysed."
    if not checked(findings):
        return "No epoch follows the baseline yet, so nothing was checked for change."
    when = "in the record" if until is None else f"after {date(findings, until)}"
    if alarms.empty:
        return f"No change was found {when}."
    own, alarmed = alarms.loc[alarms["scope"] == "point", "point"], alarmed_count(findings)
    places = []
    if alarmed == 1:
        places.append(f"at {_point(own.iloc[0])}")
    elif alarmed:
        places.append(f"at {'all' if alarmed == points else f'{alarmed:,} of'} {points:,} points")
    if len(own) < len(alarms):
        places.append("in what the points share")
    verb = "was" if len(alarms) == 1 else "were"
    return f"{counted(len(alarms), 'alarm')} {verb} raised {when}, {' and '.join(places)}."


def alarmed_count(findings: Findings) -> int:
    """How many points have an alarm of their own."""
    return int(findings.alarms.loc[findings.alarms["scope"] == "point", "point"].nunique())


def evidence(q_value: float) -> str:
    return "strong" if q_value <= STRONG else "moderate" if q_value <= MODERATE else "weak"


def place(alarm: Any) -> str:
    return "Shared by the points" if alarm.scope == "shared" else _point(alarm.point)


def _point(point: Any) -> str:
    """A bare number would not read as a name in a sentence."""
    return f"point {name(point)}" if name(point).isdigit() else name(point)


def size(findings: Findings, alarm: Any) -> str:
    return amount(findings, alarm.size, "year" if alarm.kind == "drift" else "", signed=True)


def change(findings: Findings, alarm: Any) -> str:
    """A row of the alarms table as a phrase."""
    return f"a {alarm.kind} of {size(findings, alarm)} from about {date(findings, alarm.onset)}"


def changes(findings: Findings) -> list[str]:
    """The best supported changes, a sentence each."""
    alarms = findings.alarms
    sentences = [
        f"{place(row)}: {change(findings, row)}, signalled {date(findings, row.detected)} "
        f"({evidence(row.q_value)} evidence)."
        for row in alarms[:NAMED_CHANGES].itertuples()
    ]
    if len(alarms) > NAMED_CHANGES:
        sentences.append(f"{len(alarms) - NAMED_CHANGES:,} more in the table of alarms.")
    return sentences


def chance(findings: Findings) -> list[str]:
    """The number of alarms beside the number that chance alone would raise."""
    if not checked(findings):
        return []
    alarms, expected = findings.alarms, findings.expected_false_alarms
    text = (
        f"Alarms found: {len(alarms):,}. False alarms to expect if nothing had changed: {number(expected)} "
        f"(at {percent(findings.false_alarm_rate)} per point and year)."
    )
    if expected >= 1 and 0 < len(alarms) <= expected + 2 * math.sqrt(expected):
        text += " Chance alone could raise this many, so judge each by its evidence."
    if len(alarms) > NAMED_CHANGES:
        text += f" The evidence is strong for {int((alarms['q_value'] <= STRONG).sum()):,} of the alarms."
    if findings.new_since is None:
        return [text]
    new = int((alarms["detected"] >= findings.new_since).sum())
    return [
        text,
        f"New in the epochs added from {date(findings, findings.new_since)}: {counted(new, 'alarm')}.",
    ]


def context(findings: Findings) -> dict[str, str]:
    """The other findings that apply, by topic."""
    sentences = {
        "Sensitivity": sensitivity(findings),
        "Temperature": _spread(findings, "thermal_coefficient", "The thermal coefficient is", "°C"),
        "Steady trend": _spread(findings, "velocity", "The steady trend, which raises no alarm, is", "year"),
        "Sensors": sufficiency(findings),
        "Left out": _failures(findings),
        "Units": "" if findings.layout.unit else "The input states no unit, so sizes are in its own units.",
    }
    return {topic: sentence for topic, sentence in sentences.items() if sentence}


def known(findings: Findings, column: str) -> pd.Series:
    """The sample's finite values in a column that not every method fills."""
    values = findings.sample.get(column, pd.Series(dtype=float)).astype(float)
    return values[values.abs() < math.inf]


def _spread(findings: Findings, column: str, opening: str, per: str = "") -> str:
    """A sentence on a column's range over the points; none where the column is empty."""
    values = known(findings, column)
    if values.empty:
        return ""
    many, signed = len(values) > 50, bool(per)
    low, high = values.quantile([0.05, 0.95] if many else [0, 1])
    span = amount(findings, high, per, signed)
    if number(low) != number(high):
        span = f"{number(low, signed=signed)} to {span}{' at 90% of the points' if many else ''}"
    return f"{opening} {span}."


def sensitivity(findings: Findings) -> str:
    return _spread(findings, "detectable_step", "The smallest step found 9 times in 10 within 10 epochs is")


def tally(findings: Findings, column: str) -> dict[str, int]:
    """How many points have each `status`, `verdict` or `reason`, the commonest first."""
    parts = ((key.partition(":"), count) for key, count in findings.counts.items())
    found = {value: count for (kind, _, value), count in parts if kind == column and value and count}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def sufficiency(findings: Findings) -> str:
    """The answer to "are my sensors enough?"."""
    if not findings.drivers:
        return "No temperature was given (--environment, --drivers), so the sensors could not be judged."
    verdicts = tally(findings, "verdict")
    enough = verdicts.get("sufficient", 0)
    judged = enough + verdicts.get("insufficient", 0)
    if not judged:
        return ""
    share = "all" if enough == judged else f"{enough:,} of" if enough else "none of the"
    if judged == 1:
        return f"The measured drivers are {'' if enough else 'not '}enough to explain the series."
    return f"The measured drivers are enough to explain the series at {share} {judged:,} points."


def cause(status: str) -> str:
    return CAUSES.get(status, printable(status).replace("_", " "))


def _failures(findings: Findings) -> str:
    failed = {status: count for status, count in tally(findings, "status").items() if status != "ok"}
    if not failed:
        return ""
    causes = ", ".join(f"{count:,} with {cause(status)}" for status, count in failed.items())
    return f"{counted(sum(failed.values()), 'point')} could not be analysed: {causes}."

"""The doctor's answer, as text and as a notebook's table."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import Any

from ._stack import Library


@dataclass(frozen=True)
class Finding:
    """One fault."""

    kind: str
    severity: str  # "error", "warning" or "info"
    summary: str
    file: str  # the one to blame, or ""
    evidence: list[str]
    fix: str


@dataclass(frozen=True, repr=False)
class Report:
    """What `gpuenv doctor` says of this process."""

    verdict: str
    findings: list[Finding]  # the gravest first
    checked: list[str]
    libraries: list[Library]
    text: str  # as the command prints it

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Report:
        findings = [
            Finding(f["kind"], f["severity"], f["summary"], f.get("file", ""), f["evidence"], f["fix"])
            for f in data["findings"]
        ]
        return cls(data["verdict"], findings, data["checked"], data["libraries"], data["text"])

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __repr__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str:
        findings = [[f.severity, f.kind, "\n".join([f.summary, *f.evidence]), f.fix] for f in self.findings]
        libraries = [
            [one["soname"], one["version"] or "-", "loaded" if one["loaded"] else "would load", one["path"]]
            for one in self.libraries
        ]
        return (
            f"<p><strong>{escape(self.verdict)}</strong></p>"
            + _table(["Severity", "Kind", "Finding", "Fix"], findings)
            + _table(["Library", "Version", "State", "File"], libraries)
            + f"<p>Checked: {escape('; '.join(self.checked))}</p>"
        )


def _table(header: list[str], rows: list[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        style = "text-align: left; vertical-align: top; white-space: pre-wrap"
        return "<tr>" + "".join(f'<{tag} style="{style}">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    if not rows:
        return ""
    return f"<table><thead>{row('th', header)}</thead><tbody>{''.join(row('td', r) for r in rows)}</tbody></table>"

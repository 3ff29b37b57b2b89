"""What the commands that report findings share."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

from ..findings import Finding

CLEAN, WARNINGS, FAILED = 0, 1, 2


def as_json(findings: Sequence[Finding]) -> str:
    return json.dumps([asdict(finding) for finding in findings], indent=2)


def exit_status(findings: Sequence[Finding]) -> int:
    return WARNINGS if any(finding.severity == "warning" for finding in findings) else CLEAN


def signed(message: str) -> str:
    return f"autograd-viz: {message}"


def fail(message: str) -> int:
    print(signed(message), file=sys.stderr)
    return FAILED

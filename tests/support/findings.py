"""Helpers for the tests of findings."""

import agentic
from agentic._analysis.findings import find_all
from support import saved


def findings_of(logs):
    """The findings of the latest saved run."""
    agentic.flush()
    return find_all(agentic.load(saved(logs)[-1]))


def rules_of(logs):
    return sorted(finding.rule for finding in findings_of(logs))

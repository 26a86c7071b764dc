"""Find the first point at which an agent parts from a reference. See docs/diff.md."""

from rlcourse.debugging.diffing.comparing import diff
from rlcourse.debugging.diffing.report import Report

__all__ = ["Report", "diff"]

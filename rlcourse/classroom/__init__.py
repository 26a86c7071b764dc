"""For instructors and the command line: grading, exports and the `rlcourse` command."""

"""Lesson 12: Find the bug."""

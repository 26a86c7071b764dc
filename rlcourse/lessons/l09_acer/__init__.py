"""Lesson 09: ACER."""

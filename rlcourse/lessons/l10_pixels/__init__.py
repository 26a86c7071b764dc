"""Lesson 10: A3C from pixels."""

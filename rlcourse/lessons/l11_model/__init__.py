"""Lesson 11: Learning in a model."""

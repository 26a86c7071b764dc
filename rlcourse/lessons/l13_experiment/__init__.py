"""Lesson 13: Your own experiment."""

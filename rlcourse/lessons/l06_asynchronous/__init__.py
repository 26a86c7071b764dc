"""Lesson 06: Asynchronous updates."""

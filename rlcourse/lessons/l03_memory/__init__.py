"""Lesson 03: Memory: DRQN."""

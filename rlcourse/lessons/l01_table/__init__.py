"""Lesson 01: A gridworld and a table."""

"""Lesson 02: Deep Q-networks."""

"""Lesson 04: Collecting gradients."""

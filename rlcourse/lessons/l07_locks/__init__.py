"""Lesson 07: Locks, threads and processes."""

"""Lesson 08: Sum or mean? DPPO."""

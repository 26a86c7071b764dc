"""Lesson 05: Clipping: shared or separate?"""

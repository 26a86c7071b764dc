"""Lesson 14: Why is it not learning?"""

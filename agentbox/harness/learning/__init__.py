"""Lessons and skills, which agents keep from the code that they run."""

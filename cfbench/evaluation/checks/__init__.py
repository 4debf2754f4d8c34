"""The check: is a model's response to a lever the one that the data shows?"""

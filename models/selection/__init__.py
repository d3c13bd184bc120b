"""Choosing the number of classes: the enumeration, its rules and its tests."""

"""Rubrics and the raters that apply them."""

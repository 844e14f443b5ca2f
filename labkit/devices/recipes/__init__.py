"""Recipes: all that it takes to build a user's kernel, in any process. A file for each compiler."""

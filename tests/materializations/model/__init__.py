"""A small model of each materialization, which `test_model.py` holds real tables against.

To add one, write a module here whose `KINDS` lists instances of `story.Kind`.
"""

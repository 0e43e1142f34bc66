"""The review page. It shows people's mail, so it is behind `guard.py`, and mail is only text.

Like `cli`, it holds arguments and presentation, and calls `operations` for the rest.
"""

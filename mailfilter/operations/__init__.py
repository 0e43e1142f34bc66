"""What a person can ask of mailfilter, as typed functions. They print nothing.

Each takes the settings, and raises UserError with the cause and the fix. Modules import NumPy and
scikit-learn only if they need them, so that looking stays quick.
"""

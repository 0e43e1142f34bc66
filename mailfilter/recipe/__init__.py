"""The scikit-learn pipeline and its folds. No I/O.

Each step after the matrix refines one weight for each feature. While it is fitted, a step does
that once for all examples and once for each fold left out, so that the last step can calibrate
on margins of examples that no step had seen.
"""

"""Features to a probability: the scorer, the scikit-learn pipeline, and the stored versions."""

"""The intermediate representation that NumPy formulas are traced into, and its evaluators."""

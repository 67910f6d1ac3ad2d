"""The conjugate models, one per file, with their base classes and registry."""

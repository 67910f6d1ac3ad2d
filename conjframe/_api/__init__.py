"""The registered `.bayes` namespaces."""

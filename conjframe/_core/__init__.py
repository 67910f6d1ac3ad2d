"""Array types, argument validation, domains and dtype helpers that all packages use."""

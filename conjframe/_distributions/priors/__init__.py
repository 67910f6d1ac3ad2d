"""The base class of the public priors, prior elicitation and argument parsing."""

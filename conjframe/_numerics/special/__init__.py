"""Special functions with small relative error at extreme arguments."""

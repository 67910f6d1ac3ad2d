"""The storage format: column names, `PosteriorSchema` and model detection."""

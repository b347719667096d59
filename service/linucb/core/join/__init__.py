"""Join credits rewards to their impressions, and turns the result into updates of the model."""
